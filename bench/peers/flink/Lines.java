package peers;

import java.io.IOException;
import java.util.Arrays;
import org.apache.flink.api.common.typeinfo.PrimitiveArrayTypeInfo;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.connector.file.src.reader.SimpleStreamFormat;
import org.apache.flink.core.fs.FSDataInputStream;

/** Reads lines as bytes. Flink's own format would decode each, only for it to be encoded again. */
final class Lines extends SimpleStreamFormat<byte[]> {
  private static final long serialVersionUID = 1;

  @Override
  public TypeInformation<byte[]> getProducedType() {
    return PrimitiveArrayTypeInfo.BYTE_PRIMITIVE_ARRAY_TYPE_INFO;
  }

  @Override
  public Reader<byte[]> createReader(Configuration config, FSDataInputStream in) {
    return new Reader<>() {
      /** Every line ends with a line feed, and is far shorter than this. */
      private final byte[] buffer = new byte[256 << 10];

      private int start;
      private int end;

      @Override
      public byte[] read() throws IOException {
        do {
          for (int at = start; at < end; at++) {
            if (buffer[at] == '\n') {
              byte[] line = Arrays.copyOfRange(buffer, start, at);
              start = at + 1;
              return line;
            }
          }
        } while (fill());
        return null;
      }

      private boolean fill() throws IOException {
        System.arraycopy(buffer, start, buffer, 0, end - start);
        end -= start;
        start = 0;
        int count = in.readNBytes(buffer, end, buffer.length - end);
        end += count;
        return count > 0;
      }

      @Override
      public void close() throws IOException {
        in.close();
      }
    };
  }
}
