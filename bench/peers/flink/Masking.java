package peers;

import java.io.IOException;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.java.tuple.Tuple2;

/** The job of payments.yaml. */
final class Masking implements Ends.Parser<Tuple2<byte[], byte[]>> {
  private static final long serialVersionUID = 1;

  private transient Masker masker;

  @Override
  public Tuple2<byte[], byte[]> parse(byte[] key, byte[] value) throws IOException {
    if (masker == null) {
      masker = new Masker();
    }
    return Tuple2.of(key, masker.mask(value));
  }

  @Override
  public TypeInformation<Tuple2<byte[], byte[]>> getProducedType() {
    return Ends.RECORD;
  }
}
