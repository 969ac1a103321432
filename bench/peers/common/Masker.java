package peers;

import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonGenerator;
import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.core.JsonStreamContext;
import com.fasterxml.jackson.core.JsonToken;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.util.Arrays;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/**
 * The rules of payments.yaml, compiled in. It streams tokens and builds no tree. Its detectors know
 * only the spellings that the events have. One thread may use it.
 */
final class Masker {
  private static final JsonFactory JSON = new JsonFactory();
  private static final int FEWEST_DIGITS = 11;

  private final Matcher residentId = Pattern.compile("^(\\d{4})\\d{10}(\\w{4})$").matcher("");
  private final Matcher candidate =
      Pattern.compile("\\d{11,19}[Xx]?|[\\w.+-]++@[\\w.-]+\\.[A-Za-z]{2,}").matcher("");
  private final ByteArrayOutputStream buffer = new ByteArrayOutputStream();

  byte[] mask(byte[] record) throws IOException {
    buffer.reset();
    boolean hasCard = false;
    boolean hasResidentId = false;
    try (JsonParser in = JSON.createParser(record);
        JsonGenerator out = JSON.createGenerator(buffer)) {
      for (JsonToken token = in.nextToken(); token != null; token = in.nextToken()) {
        JsonStreamContext at = in.getParsingContext();
        if (token != JsonToken.VALUE_STRING) {
          out.copyCurrentEventExact(in);
        } else if (isField(at, "card", "number")) {
          writePartial(in, 6, 4, out);
          hasCard = true;
        } else if (isField(at, "customer", "phone")) {
          writePartial(in, 3, 4, out);
        } else if (isField(at, "customer", "residentId")) {
          hasResidentId = residentId.reset(in.getText()).matches();
          out.writeString(hasResidentId ? residentId.group(1) + "****" + residentId.group(2) : "");
        } else if (isField(at, null, "note") && mayHoldValue(in)) {
          out.writeString(redact(in.getText()));
        } else {
          out.copyCurrentEvent(in);
        }
      }
    }
    if (!hasCard || !hasResidentId) {
      throw new IOException("a required rule masked nothing");
    }
    return buffer.toByteArray();
  }

  private static boolean isField(JsonStreamContext at, String parent, String name) {
    return name.equals(at.getCurrentName())
        && (parent == null
            ? at.getParent().inRoot()
            : parent.equals(at.getParent().getCurrentName()));
  }

  private static void writePartial(JsonParser in, int keepFirst, int keepLast, JsonGenerator out)
      throws IOException {
    char[] text = in.getTextCharacters();
    int start = in.getTextOffset();
    int length = in.getTextLength();
    Arrays.fill(text, start + keepFirst, start + length - keepLast, '*');
    out.writeString(text, start, length);
  }

  /** Spares most notes the regex. */
  private static boolean mayHoldValue(JsonParser in) throws IOException {
    char[] text = in.getTextCharacters();
    int end = in.getTextOffset() + in.getTextLength();
    int digits = 0;
    for (int at = in.getTextOffset(); at < end; at++) {
      digits = text[at] >= '0' && text[at] <= '9' ? digits + 1 : 0;
      if (digits == FEWEST_DIGITS || text[at] == '@') {
        return true;
      }
    }
    return false;
  }

  private String redact(String note) {
    return candidate.reset(note).replaceAll(it -> isSensitive(it.group()) ? "[REDACTED]" : "$0");
  }

  private static boolean isSensitive(String text) {
    int luhn = 0;
    int iso = 0;
    for (int at = 0; at < text.length(); at++) {
      int digit = Math.min(text.charAt(at) - '0', 10);
      int weighted = digit * (2 - (text.length() - at) % 2);
      luhn += weighted % 10 + weighted / 10;
      iso = (2 * iso + digit) % 11;
    }
    return text.indexOf('@') >= 0
        || text.length() == FEWEST_DIGITS && text.charAt(0) == '1' && text.charAt(1) >= '3'
        || text.length() == 18 && iso == 1
        || luhn % 10 == 0;
  }
}
