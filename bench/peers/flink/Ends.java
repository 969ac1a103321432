package peers;

import java.io.IOException;
import java.io.Serializable;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.typeinfo.PrimitiveArrayTypeInfo;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.api.java.typeutils.ResultTypeQueryable;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;

/** A job's source and sink. */
interface Ends {
  /** A key and a value. */
  TypeInformation<Tuple2<byte[], byte[]>> RECORD =
      Types.TUPLE(
          PrimitiveArrayTypeInfo.BYTE_PRIMITIVE_ARRAY_TYPE_INFO,
          PrimitiveArrayTypeInfo.BYTE_PRIMITIVE_ARRAY_TYPE_INFO);

  /** It runs inside the source, so that each Kafka partition has a watermark of its own. */
  interface Parser<T> extends ResultTypeQueryable<T>, Serializable {
    T parse(byte[] key, byte[] value) throws IOException;
  }

  <T> DataStream<T> read(
      StreamExecutionEnvironment env, Parser<T> parser, WatermarkStrategy<T> watermarks);

  void write(DataStream<Tuple2<byte[], byte[]>> records);
}
