package envelope;

import java.sql.*;
import java.time.LocalDateTime;
import java.util.Iterator;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.execution.datasources.jdbc.JDBCOptions;
import org.apache.spark.sql.jdbc.JdbcDialects;

/** Inserts on the driver, within a transaction of the caller's. Spark's own writer would commit by itself. */
public class JdbcRows {
  private static final int ROWS_A_BATCH = 1000;

  /** DriverManager knows only the drivers that the JVM started with. */
  public static String driverFor(String url) throws SQLException {
    for (Iterator drivers = java.util.ServiceLoader.load(Driver.class).iterator(); drivers.hasNext(); ) {
      Driver driver = (Driver) drivers.next();
      if (driver.acceptsURL(url)) return driver.getClass().getName();
    }
    return null;
  }

  public static Connection connect(scala.collection.immutable.Map settings) {
    JDBCOptions options = new JDBCOptions(settings);
    return (Connection) JdbcDialects.get(options.url()).createConnectionFactory(options).apply(Integer.valueOf(-1));
  }

  /** `columns` is a list of quoted names, in the order of the rows' values. */
  public static void insert(Connection connection, String table, String columns, Iterator rows) throws SQLException {
    Statement probe = connection.createStatement();
    ResultSetMetaData stored = probe.executeQuery("SELECT " + columns + " FROM " + table + " WHERE 1 = 0").getMetaData();
    int[] types = new int[stored.getColumnCount()];
    StringBuilder marks = new StringBuilder();
    for (int n = 0; n < types.length; n++) {
      types[n] = stored.getColumnType(n + 1);
      marks.append(n == 0 ? "?" : ", ?");
    }
    probe.close();
    PreparedStatement insert =
        connection.prepareStatement("INSERT INTO " + table + " (" + columns + ") VALUES (" + marks + ")");
    for (long count = 1; rows.hasNext(); count++) {
      Row row = (Row) rows.next();
      for (int n = 0; n < types.length; n++) {
        Object value = row.get(n);
        if (value == null) insert.setNull(n + 1, types[n]);
        else if (value instanceof LocalDateTime) insert.setTimestamp(n + 1, Timestamp.valueOf((LocalDateTime) value));
        else insert.setObject(n + 1, value instanceof Byte ? (Object) Integer.valueOf(((Byte) value).intValue()) : value);
      }
      insert.addBatch();
      if (count % ROWS_A_BATCH == 0 || !rows.hasNext()) insert.executeBatch();
    }
    insert.close();
  }
}
