package peers;

import java.io.IOException;
import java.io.Reader;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Properties;

/** What the benchmark asks of a job. Names that start with "kafka." are for its Kafka clients. */
record Settings(Properties all) {
  private static final String KAFKA = "kafka.";

  static Settings read(String path) throws IOException {
    Properties all = new Properties();
    try (Reader in = Files.newBufferedReader(Path.of(path))) {
      all.load(in);
    }
    return new Settings(all);
  }

  String get(String name) {
    return all.getProperty(name);
  }

  boolean masks() {
    return get("example").equals("payments");
  }

  /** Whether to trade latency for throughput. If not, the engine keeps its usual settings. */
  boolean isTuned() {
    return Boolean.parseBoolean(get("tuned"));
  }

  /** For all clients. Each passes over the names that it does not know. */
  Properties kafka() {
    Properties kafka = new Properties();
    kafka.setProperty("compression.type", "lz4");
    if (isTuned()) {
      kafka.setProperty("batch.size", "524288");
      kafka.setProperty("linger.ms", "100");
      kafka.setProperty("max.poll.records", "5000");
      kafka.setProperty("receive.buffer.bytes", "-1");
      kafka.setProperty("send.buffer.bytes", "-1");
    }
    for (String name : all.stringPropertyNames()) {
      if (name.startsWith(KAFKA)) {
        kafka.setProperty(name.substring(KAFKA.length()), get(name));
      }
    }
    return kafka;
  }
}
