"""The plain clients on rows.parquet: `hdfs FOLDER KEYTAB` is Spark's writer, `kudu MASTERS` Kudu's Java client."""

import os
import sys
from pathlib import Path

from pyspark.sql import SparkSession

from envelope_engine.runtime.jvm import jars, java_sources

INSERTS = """
import java.util.Iterator;
import org.apache.kudu.client.*;
import org.apache.spark.sql.Row;

public class Inserts implements org.apache.spark.api.java.function.ForeachPartitionFunction {
  public void call(Iterator rows) throws Exception {
    KuduClient client = new KuduClient.KuduClientBuilder("MASTERS").build();
    KuduTable table = client.openTable("t");
    KuduSession session = client.newSession();
    session.setFlushMode(SessionConfiguration.FlushMode.AUTO_FLUSH_BACKGROUND);
    session.setMutationBufferSpace(10000);
    while (rows.hasNext()) {
      Row row = (Row) rows.next();
      Insert insert = table.newInsert();
      insert.getRow().addLong(0, row.getLong(0));
      insert.getRow().addString(1, row.getString(1));
      insert.getRow().addDouble(2, row.getDouble(2));
      session.apply(insert);
    }
    client.close();
  }
}"""
store, where, *keytab = sys.argv[1:]
settings = {"ui.enabled": "false", "driver.memory": "3g", "driver.extraJavaOptions": "-XX:+UseParallelGC"}
if store == "hdfs":
    settings |= {"kerberos.principal": "etl", "kerberos.keytab": keytab[0]}
    settings["driver.extraJavaOptions"] += f" -Djava.security.krb5.conf={os.environ['KRB5_CONFIG']}"
else:
    settings["driver.extraClassPath"] = os.pathsep.join(map(str, jars.provide(["kudu"])))
spark = SparkSession.builder.master("local[*]").config(map={f"spark.{k}": v for k, v in settings.items()}).getOrCreate()
rows = spark.read.parquet(Path("rows.parquet").absolute().as_uri())
if store == "hdfs":
    rows.write.mode("overwrite").parquet(where)
else:
    Path("Inserts.java").write_text(INSERTS.replace("MASTERS", where))
    spark._jsparkSession.sessionState().resourceLoader().addJar(
        str(java_sources.jar_of(Path("Inserts.java"), spark._jvm))
    )
    rows._jdf.foreachPartition(spark._jvm.Inserts())
