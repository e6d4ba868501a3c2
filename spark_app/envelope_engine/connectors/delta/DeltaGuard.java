package envelope;

import java.util.Iterator;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.Path;
import org.apache.spark.api.java.function.MapPartitionsFunction;
import org.apache.spark.util.SerializableConfiguration;

/**
 * Passes rows on unless a table has a later version than the one that they were planned for. A statement reads its
 * source after its transaction has begun, and from then on Delta itself notices other writers.
 */
public class DeltaGuard implements MapPartitionsFunction {
  private final String nextCommit;
  private final SerializableConfiguration settings;

  public DeltaGuard(String nextCommit, Configuration settings) {
    this.nextCommit = nextCommit;
    this.settings = new SerializableConfiguration(settings);
  }

  public Iterator call(Iterator rows) throws Exception {
    Path commit = new Path(nextCommit);
    if (commit.getFileSystem(settings.value()).exists(commit)) throw new IllegalStateException("DELTA_CONCURRENT_WRITE");
    return rows;
  }
}
