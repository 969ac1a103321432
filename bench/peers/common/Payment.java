package peers;

import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonParser;
import java.io.IOException;

/** The fields that spend.yaml reads. */
record Payment(String account, long time, long cents) {
  private static final JsonFactory JSON = new JsonFactory();

  static Payment parse(byte[] record) throws IOException {
    String account = null;
    long time = 0;
    long cents = 0;
    try (JsonParser in = JSON.createParser(record)) {
      in.nextToken();
      for (String name = in.nextFieldName(); name != null; name = in.nextFieldName()) {
        in.nextToken();
        switch (name) {
          case "account" -> account = in.getText();
          case "ts" -> time = in.getLongValue();
          case "amountCents" -> cents = in.getLongValue();
          default -> in.skipChildren();
        }
      }
    }
    return new Payment(account, time, cents);
  }
}
