package peers;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.Properties;
import org.apache.kafka.common.serialization.Serde;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.StreamsConfig;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.Produced;
import org.apache.kafka.streams.kstream.Suppressed;
import org.apache.kafka.streams.kstream.TimeWindows;

/** Both examples on Kafka Streams, exactly once. */
public final class Main {
  private static final Serde<byte[]> BYTES = Serdes.ByteArray();
  private static final Serde<long[]> TOTALS =
      Serdes.serdeFrom(
          (topic, totals) -> ByteBuffer.allocate(16).putLong(totals[0]).putLong(totals[1]).array(),
          (topic, bytes) -> {
            ByteBuffer totals = ByteBuffer.wrap(bytes);
            return new long[] {totals.getLong(), totals.getLong()};
          });

  private Main() {}

  /** Takes the path of the settings, and runs until it is killed. */
  public static void main(String[] arguments) throws IOException {
    Settings settings = Settings.read(arguments[0]);
    Properties config = settings.kafka();
    config.put(StreamsConfig.APPLICATION_ID_CONFIG, settings.get("id"));
    config.put(StreamsConfig.PROCESSING_GUARANTEE_CONFIG, StreamsConfig.EXACTLY_ONCE_V2);
    config.put(StreamsConfig.STATE_DIR_CONFIG, settings.get("folder"));
    if (settings.isTuned()) {
      config.put(StreamsConfig.COMMIT_INTERVAL_MS_CONFIG, 5_000);
      config.put(StreamsConfig.producerPrefix("transaction.timeout.ms"), 60_000);
      config.put(StreamsConfig.STATESTORE_CACHE_MAX_BYTES_CONFIG, 128 << 20);
      config.put(StreamsConfig.BUFFERED_RECORDS_PER_PARTITION_CONFIG, 20_000);
    }
    StreamsBuilder job = new StreamsBuilder();
    if (settings.masks()) {
      mask(job, settings);
    } else {
      total(job, settings);
    }
    new KafkaStreams(job.build(), config).start();
  }

  private static void mask(StreamsBuilder job, Settings settings) {
    Masker masker = new Masker();
    job.stream(settings.get("source"), Consumed.with(BYTES, BYTES))
        .mapValues(record -> unchecked(() -> masker.mask(record)))
        .to(settings.get("sink"), Produced.with(BYTES, BYTES));
  }

  /** The source is keyed by account, so this job needs no repartition topic. */
  private static void total(StreamsBuilder job, Settings settings) {
    Serde<Payment> payments =
        Serdes.serdeFrom(
            (topic, payment) -> {
              throw new UnsupportedOperationException("payments are only read");
            },
            (topic, bytes) -> unchecked(() -> Payment.parse(bytes)));
    Results results = new Results();
    job.stream(
            settings.get("source"),
            Consumed.with(Serdes.String(), payments)
                .withTimestampExtractor((record, last) -> ((Payment) record.value()).time()))
        .groupByKey()
        .windowedBy(TimeWindows.ofSizeAndGrace(Results.WINDOW, Results.OUT_OF_ORDER))
        .aggregate(
            () -> new long[2],
            (account, payment, totals) -> new long[] {totals[0] + 1, totals[1] + payment.cents()},
            Materialized.with(Serdes.String(), TOTALS))
        .suppress(Suppressed.untilWindowCloses(Suppressed.BufferConfig.unbounded()))
        .toStream()
        .map(
            (key, totals) ->
                KeyValue.pair(
                    key.key().getBytes(StandardCharsets.UTF_8),
                    results.write(key.window().start(), key.key(), totals[0], totals[1])))
        .to(settings.get("sink"), Produced.with(BYTES, BYTES));
  }

  private interface Reading<T> {
    T run() throws IOException;
  }

  private static <T> T unchecked(Reading<T> reading) {
    try {
      return reading.run();
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
  }
}
