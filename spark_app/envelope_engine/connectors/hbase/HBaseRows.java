package envelope;

import java.io.ByteArrayOutputStream;
import java.util.*;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hbase.HBaseConfiguration;
import org.apache.hadoop.hbase.TableName;
import org.apache.hadoop.hbase.client.*;
import org.apache.hadoop.hbase.util.Bytes;
import org.apache.spark.api.java.function.MapPartitionsFunction;
import org.apache.spark.sql.Row;

/** Puts or deletes one partition's rows, whose first `keyWidth` values make the row key. */
public class HBaseRows implements MapPartitionsFunction {
  private static final Map CONNECTIONS = new HashMap();

  private final HashMap settings;
  private final String tableName, separator;
  private final ArrayList families, qualifiers;
  private final int keyWidth, batchSize;
  private final boolean deletes;

  public HBaseRows(
      Map settings, String tableName, int keyWidth, String separator, List families, List qualifiers, int batchSize,
      boolean deletes) {
    this.settings = new HashMap(settings);
    this.tableName = tableName;
    this.keyWidth = keyWidth;
    this.separator = separator;
    this.families = new ArrayList(families);
    this.qualifiers = new ArrayList(qualifiers);
    this.batchSize = batchSize;
    this.deletes = deletes;
  }

  public static synchronized Connection connection(Map settings) throws Exception {
    Map key = new HashMap(settings);
    if (!CONNECTIONS.containsKey(key)) {
      Configuration conf = HBaseConfiguration.create();
      for (Object name : key.keySet()) conf.set((String) name, (String) key.get(name));
      CONNECTIONS.put(key, ConnectionFactory.createConnection(conf));
    }
    return (Connection) CONNECTIONS.get(key);
  }

  /** The table's column families, or null if there is no such table. */
  public static List families(Map settings, String tableName) throws Exception {
    Admin admin = connection(settings).getAdmin();
    try {
      if (!admin.tableExists(TableName.valueOf(tableName))) return null;
      List names = new ArrayList();
      for (Object name : admin.getDescriptor(TableName.valueOf(tableName)).getColumnFamilyNames()) {
        names.add(Bytes.toString((byte[]) name));
      }
      return names;
    } finally {
      admin.close();
    }
  }

  public Iterator call(Iterator rows) throws Exception {
    Table table = connection(settings).getTable(TableName.valueOf(tableName));
    try {
      while (rows.hasNext()) {
        List batch = new ArrayList();
        while (rows.hasNext() && batch.size() < batchSize) batch.add(mutation((Row) rows.next()));
        table.batch(batch, new Object[batch.size()]);
      }
    } finally {
      table.close();
    }
    return rows;
  }

  private Mutation mutation(Row row) throws Exception {
    ByteArrayOutputStream key = new ByteArrayOutputStream();
    for (int n = 0; n < keyWidth; n++) {
      if (n > 0) key.write(Bytes.toBytes(separator));
      key.write(bytes(row.get(n)));
    }
    Mutation mutation = deletes ? (Mutation) new Delete(key.toByteArray()) : (Mutation) new Put(key.toByteArray());
    for (int n = 0; n < families.size(); n++) {
      byte[] family = Bytes.toBytes((String) families.get(n)), qualifier = Bytes.toBytes((String) qualifiers.get(n));
      if (deletes) ((Delete) mutation).addColumns(family, qualifier);
      else if (!row.isNullAt(keyWidth + n)) ((Put) mutation).addColumn(family, qualifier, bytes(row.get(keyWidth + n)));
    }
    return mutation;
  }

  private static byte[] bytes(Object value) {
    if (value instanceof Integer) return Bytes.toBytes(((Integer) value).intValue());
    if (value instanceof Long) return Bytes.toBytes(((Long) value).longValue());
    if (value instanceof Float) return Bytes.toBytes(((Float) value).floatValue());
    if (value instanceof Double) return Bytes.toBytes(((Double) value).doubleValue());
    if (value instanceof Boolean) return Bytes.toBytes(((Boolean) value).booleanValue());
    return Bytes.toBytes((String) value);
  }
}
