import java.nio.file.Files;
import java.nio.file.Path;
import java.util.concurrent.TimeUnit;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.table.api.TableEnvironment;

/** Runs SQL scripts on Flink, one after another, each to the end of its input. */
public final class RunScripts {
  private RunScripts() {}

  /** Takes their paths. A statement ends with a semicolon at the end of a line. */
  public static void main(String[] paths) {
    int failures = 0;
    for (String path : paths) {
      try {
        run(Files.readString(Path.of(path)));
      } catch (Exception error) {
        failures++;
        for (Throwable cause = error; cause != null; cause = cause.getCause()) {
          System.err.println(path + ": " + cause);
        }
      }
    }
    System.exit(failures == 0 ? 0 : 1);
  }

  private static void run(String script) throws Exception {
    Configuration config = new Configuration();
    config.setString("parallelism.default", "1");
    config.setString("restart-strategy.type", "none");
    config.setString("rest.bind-address", "127.0.0.1");
    config.setString("table.local-time-zone", "UTC");
    TableEnvironment tables = TableEnvironment.create(config);
    for (String statement : script.strip().split(";\\s*(\\n\\s*|$)")) {
      if (statement.startsWith("SET")) {
        String[] quoted = statement.split("'");
        tables.getConfig().set(quoted[1], quoted[3]);
      } else {
        tables.executeSql(statement).await(2, TimeUnit.MINUTES);
      }
    }
  }
}
