package peers;

import com.fasterxml.jackson.core.io.JsonStringEncoder;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.time.Instant;

/** Writes the results of spend.yaml. One thread may use it. */
final class Results {
  static final Duration WINDOW = Duration.ofMinutes(1);
  static final Duration OUT_OF_ORDER = Duration.ofSeconds(5);

  private final StringBuilder text = new StringBuilder();
  private long start = Long.MIN_VALUE;
  private int windowLength;

  byte[] write(long windowStart, String account, long payments, long cents) {
    if (windowStart != start) {
      start = windowStart;
      Instant from = Instant.ofEpochMilli(start);
      text.setLength(0);
      text.append("{\"windowStart\":\"").append(from).append("\",\"windowEnd\":\"");
      windowLength = text.append(from.plus(WINDOW)).append("\",\"account\":\"").length();
    }
    text.setLength(windowLength);
    JsonStringEncoder.getInstance().quoteAsString(account, text);
    text.append("\",\"payments\":").append(payments).append(",\"cents\":").append(cents);
    return text.append('}').toString().getBytes(StandardCharsets.UTF_8);
  }
}
