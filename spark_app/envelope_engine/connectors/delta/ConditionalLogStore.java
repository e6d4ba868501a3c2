package envelope;

import io.delta.storage.HadoopFileSystemLogStore;
import java.io.IOException;
import java.io.OutputStream;
import java.nio.file.FileAlreadyExistsException;
import java.util.Iterator;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FSDataOutputStreamBuilder;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;

/** Delta's log in S3. Delta's own store looks and then writes, which can replace another writer's commit. */
public class ConditionalLogStore extends HadoopFileSystemLogStore {
  public ConditionalLogStore(Configuration settings) {
    super(settings);
  }

  public void write(Path path, Iterator actions, Boolean overwrite, Configuration settings) throws IOException {
    FileSystem files = path.getFileSystem(settings);
    FSDataOutputStreamBuilder file = files.createFile(path).overwrite(true);
    if (!overwrite.booleanValue()) file.must("fs.option.create.conditional.overwrite", true);
    // Nothing is sent before the stream is closed, so a failure on the way leaves no commit.
    OutputStream out = (OutputStream) file.build();
    while (actions.hasNext()) out.write((actions.next() + "\n").getBytes("UTF-8"));
    try {
      out.close();
    } catch (IOException error) {
      if (!overwrite.booleanValue() && files.exists(path)) throw new FileAlreadyExistsException(path.toString());
      throw error;
    }
  }

  public Boolean isPartialWriteVisible(Path path, Configuration settings) {
    return Boolean.FALSE;
  }
}
