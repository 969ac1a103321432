package peers;

import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.serialization.Encoder;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.connector.file.sink.FileSink;
import org.apache.flink.connector.file.src.FileSource;
import org.apache.flink.core.fs.Path;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.sink.filesystem.bucketassigners.BasePathBucketAssigner;
import org.apache.flink.streaming.api.functions.sink.filesystem.rollingpolicies.OnCheckpointRollingPolicy;

/** From a file of JSON Lines to a folder of them. */
record FileEnds(String input, java.nio.file.Path output) implements Ends {
  @Override
  public <T> DataStream<T> read(
      StreamExecutionEnvironment env, Parser<T> parser, WatermarkStrategy<T> watermarks) {
    FileSource<byte[]> lines =
        FileSource.forRecordStreamFormat(new Lines(), new Path(input)).build();
    return env.fromSource(lines, WatermarkStrategy.noWatermarks(), "source")
        .map(line -> parser.parse(null, line))
        .returns(parser.getProducedType())
        .assignTimestampsAndWatermarks(watermarks);
  }

  @Override
  public void write(DataStream<Tuple2<byte[], byte[]>> records) {
    Encoder<Tuple2<byte[], byte[]>> lines =
        (record, out) -> {
          out.write(record.f1);
          out.write('\n');
        };
    records.sinkTo(
        FileSink.forRowFormat(new Path(output.toUri()), lines)
            .withBucketAssigner(new BasePathBucketAssigner<>())
            .withRollingPolicy(OnCheckpointRollingPolicy.build())
            .build());
  }
}
