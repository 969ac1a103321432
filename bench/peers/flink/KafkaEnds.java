package peers;

import java.io.IOException;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.connector.base.DeliveryGuarantee;
import org.apache.flink.connector.kafka.sink.KafkaSink;
import org.apache.flink.connector.kafka.source.KafkaSource;
import org.apache.flink.connector.kafka.source.reader.deserializer.KafkaRecordDeserializationSchema;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.util.Collector;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.producer.ProducerRecord;

/** From committed records to transactions. */
record KafkaEnds(Settings settings) implements Ends {
  private record Schema<T>(Parser<T> parser) implements KafkaRecordDeserializationSchema<T> {
    @Override
    public void deserialize(ConsumerRecord<byte[], byte[]> record, Collector<T> out)
        throws IOException {
      out.collect(parser.parse(record.key(), record.value()));
    }

    @Override
    public TypeInformation<T> getProducedType() {
      return parser.getProducedType();
    }
  }

  @Override
  public <T> DataStream<T> read(
      StreamExecutionEnvironment env, Parser<T> parser, WatermarkStrategy<T> watermarks) {
    KafkaSource<T> source =
        KafkaSource.<T>builder()
            .setProperties(settings.kafka())
            .setProperty("isolation.level", "read_committed")
            .setGroupId(settings.get("id"))
            .setTopics(settings.get("source"))
            .setDeserializer(new Schema<>(parser))
            .build();
    return env.fromSource(source, watermarks, "source");
  }

  @Override
  public void write(DataStream<Tuple2<byte[], byte[]>> records) {
    String topic = settings.get("sink");
    records.sinkTo(
        KafkaSink.<Tuple2<byte[], byte[]>>builder()
            .setKafkaProducerConfig(settings.kafka())
            .setProperty("transaction.timeout.ms", "60000")
            .setDeliveryGuarantee(DeliveryGuarantee.EXACTLY_ONCE)
            .setTransactionalIdPrefix(settings.get("id"))
            .setRecordSerializer(
                (record, context, time) ->
                    new ProducerRecord<>(topic, null, time, record.f0, record.f1))
            .build());
  }
}
