package envelope;

import java.nio.ByteBuffer;
import java.security.PrivilegedExceptionAction;
import java.util.*;
import org.apache.hadoop.security.UserGroupInformation;
import org.apache.kudu.ColumnSchema;
import org.apache.kudu.Type;
import org.apache.kudu.client.*;
import org.apache.spark.api.java.function.MapPartitionsFunction;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.RowFactory;

/** One partition's work on a Kudu table. Timestamps travel as microseconds. */
public class KuduRows implements MapPartitionsFunction {
  private static final int KEYS_A_SCAN = 10000, BUFFERED_ROWS = 10000;
  private static final long TIMEOUT_MILLIS = 60000L, ADMIN_TIMEOUT_MILLIS = 20000L;
  private static final Map CLIENTS = new HashMap();

  private final String masters, tableName, action;
  private final ArrayList columns;
  private final byte[] credentials;

  /** `columns` are those of the rows that it takes. For the action SCAN, each row holds a scan token. */
  public KuduRows(String masters, String tableName, String action, List columns) throws Exception {
    this.masters = masters;
    this.tableName = tableName;
    this.action = action;
    this.columns = new ArrayList(columns);
    // Executors have no Kerberos login of their own.
    this.credentials = client(masters).exportAuthenticationCredentials();
  }

  public static synchronized KuduClient client(final String masters) throws Exception {
    if (!CLIENTS.containsKey(masters)) {
      CLIENTS.put(masters, UserGroupInformation.getCurrentUser().doAs(new PrivilegedExceptionAction() {
        public Object run() {
          return new KuduClient.KuduClientBuilder(masters)
              .defaultOperationTimeoutMs(TIMEOUT_MILLIS).defaultAdminOperationTimeoutMs(ADMIN_TIMEOUT_MILLIS).build();
        }
      }));
    }
    return (KuduClient) CLIENTS.get(masters);
  }

  public static List tokens(String masters, KuduTable table) throws Exception {
    KuduScanToken.KuduScanTokenBuilder builder = client(masters).newScanTokenBuilder(table);
    builder.readMode(AsyncKuduScanner.ReadMode.READ_AT_SNAPSHOT);
    List found = new ArrayList();
    for (Object token : builder.build()) found.add(((KuduScanToken) token).serialize());
    return found;
  }

  public static ColumnSchema column(String name, String type, int precision, int scale, boolean isKey) {
    ColumnSchema.ColumnSchemaBuilder builder = new ColumnSchema.ColumnSchemaBuilder(name, Type.valueOf(type));
    if (precision > 0) builder.typeAttributes(org.apache.kudu.util.DecimalUtil.typeAttributes(precision, scale));
    return builder.key(isKey).nullable(!isKey).build();
  }

  public static void create(String masters, String name, List columns, String hashed, int replicas) throws Exception {
    CreateTableOptions options = new CreateTableOptions().setNumReplicas(replicas);
    options.addHashPartitions(Collections.singletonList(hashed), 2);
    client(masters).createTable(name, new org.apache.kudu.Schema(columns), options);
  }

  public static void addColumns(String masters, String name, List columns) throws Exception {
    AlterTableOptions options = new AlterTableOptions();
    for (Object column : columns) options.addColumn((ColumnSchema) column);
    client(masters).alterTable(name, options);
  }

  public Iterator call(Iterator rows) throws Exception {
    if (!rows.hasNext()) return rows;
    KuduClient client = client(masters);
    client.importAuthenticationCredentials(credentials);
    KuduTable table = client.openTable(tableName);
    return action.equals("SCAN") || action.equals("LOOKUP") ? (Iterator) new Reading(client, table, rows) : write(client, table, rows);
  }

  /** Gives the primary keys that an insert found taken. */
  private Iterator write(KuduClient client, KuduTable table, Iterator rows) throws Exception {
    int[] places = places(table);
    List taken = new ArrayList();
    KuduSession session = client.newSession();
    session.setFlushMode(SessionConfiguration.FlushMode.AUTO_FLUSH_BACKGROUND);
    session.setMutationBufferSpace(BUFFERED_ROWS);
    // Between two looks, both buffers and the rows since may fail.
    session.setErrorCollectorSpace(4 * BUFFERED_ROWS);
    try {
      for (long count = 1L; rows.hasNext(); count++) {
        Row row = (Row) rows.next();
        Operation operation = operation(table);
        PartialRow values = operation.getRow();
        for (int n = 0; n < places.length; n++) values.addObject(places[n], row.get(n));
        session.apply(operation);
        if (count % BUFFERED_ROWS == 0L) collect(session, table, taken);
      }
    } finally {
      session.close();
    }
    collect(session, table, taken);
    return taken.iterator();
  }

  private Operation operation(KuduTable table) {
    if (action.equals("INSERT")) return table.newInsert();
    if (action.equals("UPSERT")) return table.newUpsert();
    if (action.equals("UPDATE")) return table.newUpdate();
    return table.newDelete();
  }

  private void collect(KuduSession session, KuduTable table, List taken) throws Exception {
    RowErrorsAndOverflowStatus errors = session.getPendingErrors();
    for (RowError error : errors.getRowErrors()) {
      Status status = error.getErrorStatus();
      PartialRow row = error.getOperation().getRow();
      if (status.isAlreadyPresent()) {
        Object[] key = new Object[table.getSchema().getPrimaryKeyColumnCount()];
        for (int n = 0; n < key.length; n++) key[n] = isTime(table, n) ? (Object) Long.valueOf(row.getLong(n)) : row.getObject(n);
        taken.add(RowFactory.create(key));
      } else if (!(action.equals("DELETE") && status.isNotFound())) {
        throw new RuntimeException("Kudu rejected the row " + row.stringifyRowKey() + ": " + status);
      }
    }
    if (errors.isOverflowed()) throw new RuntimeException("Kudu rejected more rows than could be looked at");
  }

  private int[] places(KuduTable table) {
    int[] places = new int[columns.size()];
    for (int n = 0; n < places.length; n++) places[n] = table.getSchema().getColumnIndex((String) columns.get(n));
    return places;
  }

  private static boolean isTime(KuduTable table, int place) {
    return table.getSchema().getColumnByIndex(place).getType() == Type.UNIXTIME_MICROS;
  }

  /** Equal for equal values. */
  private static Object comparable(Object value) {
    return value instanceof byte[] ? (Object) ByteBuffer.wrap((byte[]) value) : value;
  }

  /** Whole rows: those of each token, or those that have one of the keys. */
  private class Reading implements Iterator {
    private final KuduClient client;
    private final KuduTable table;
    private final Iterator requests;
    private final int[] places;
    private Iterator page = Collections.emptyIterator();
    private KuduScanner scanner;
    private Set wanted;

    Reading(KuduClient client, KuduTable table, Iterator requests) {
      this.client = client;
      this.table = table;
      this.requests = requests;
      this.places = KuduRows.this.places(table);
    }

    public boolean hasNext() {
      try {
        while (!page.hasNext()) {
          if (scanner != null && scanner.hasMoreRows()) page = nextPage();
          else if (requests.hasNext()) scanner = nextScanner();
          else return false;
        }
        return true;
      } catch (Exception error) {
        throw new RuntimeException(error.getMessage(), error);
      }
    }

    public Object next() {
      hasNext();
      return page.next();
    }

    private KuduScanner nextScanner() throws Exception {
      if (action.equals("SCAN")) return KuduScanToken.deserializeIntoScanner((byte[]) ((Row) requests.next()).get(0), client);
      List keys = new ArrayList();
      while (requests.hasNext() && keys.size() < KEYS_A_SCAN) keys.add(requests.next());
      wanted = new HashSet();
      for (Object key : keys) {
        List parts = new ArrayList();
        for (int n = 0; n < places.length; n++) parts.add(comparable(((Row) key).get(n)));
        wanted.add(parts);
      }
      KuduScanner.KuduScannerBuilder builder = client.newScannerBuilder(table);
      builder.readMode(AsyncKuduScanner.ReadMode.READ_AT_SNAPSHOT);
      for (int n = 0; n < places.length; n++) {
        ColumnSchema column = table.getSchema().getColumnByIndex(places[n]);
        List values = new ArrayList();
        for (Object key : keys) values.add(((Row) key).get(n));
        if (column.getType() != Type.DATE) builder.addPredicate(KuduPredicate.newInListPredicate(column, values));
      }
      return builder.build();
    }

    private Iterator nextPage() throws Exception {
      List found = new ArrayList();
      for (RowResultIterator results = scanner.nextRows(); results.hasNext(); ) {
        RowResult result = (RowResult) results.next();
        Object[] values = new Object[table.getSchema().getColumnCount()];
        for (int n = 0; n < values.length; n++) {
          if (!result.isNull(n)) values[n] = isTime(table, n) ? (Object) Long.valueOf(result.getLong(n)) : result.getObject(n);
        }
        List key = new ArrayList();
        for (int place : places) key.add(comparable(values[place]));
        if (wanted == null || wanted.contains(key)) found.add(RowFactory.create(values));
      }
      return found.iterator();
    }
  }
}
