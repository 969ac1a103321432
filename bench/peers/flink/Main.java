package peers;

import java.nio.file.Path;
import java.time.Duration;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.runtime.jobgraph.JobGraph;
import org.apache.flink.runtime.minicluster.MiniCluster;
import org.apache.flink.runtime.minicluster.MiniClusterConfiguration;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;

/** Both examples on Flink, exactly once, with its job manager and task manager in one process. */
public final class Main {
  private Main() {}

  /**
   * Takes the path of the settings. On Kafka it runs until it is killed. On files it runs once to
   * warm up, and then prints the CPU-seconds of a second run.
   */
  public static void main(String[] arguments) throws Exception {
    Settings settings = Settings.read(arguments[0]);
    MiniCluster cluster =
        new MiniCluster(
            new MiniClusterConfiguration.Builder()
                .setConfiguration(configuration(settings))
                .setCommonBindAddress("127.0.0.1")
                .withRandomPorts()
                .build());
    cluster.start();
    if (settings.get("input") == null) {
      cluster.executeJobBlocking(job(settings, new KafkaEnds(settings)));
    } else {
      String input = settings.get("input");
      Path folder = Path.of(settings.get("folder"));
      cluster.executeJobBlocking(job(settings, new FileEnds(input, folder.resolve("warm-up"))));
      JobGraph measured = job(settings, new FileEnds(input, folder.resolve("output")));
      Duration before = cpuTime();
      cluster.executeJobBlocking(measured);
      System.out.println(cpuTime().minus(before).toMillis() / 1000.0);
    }
    cluster.close();
  }

  private static Duration cpuTime() {
    return ProcessHandle.current().info().totalCpuDuration().orElseThrow();
  }

  private static Configuration configuration(Settings settings) {
    Configuration config = new Configuration();
    config.setString("parallelism.default", "1");
    config.setString("pipeline.object-reuse", "true");
    config.setString("pipeline.generic-types", "false");
    config.setString("restart-strategy.type", "none");
    config.setString("execution.checkpointing.mode", "EXACTLY_ONCE");
    // A file needs only the checkpoint at its end, which commits the output.
    String interval = settings.get("input") != null ? "1h" : settings.isTuned() ? "5s" : "1s";
    config.setString("execution.checkpointing.interval", interval);
    config.setString("execution.checkpointing.incremental", "true");
    config.setString("execution.checkpointing.dir", "file://" + settings.get("folder") + "/state");
    config.setString("io.tmp.dirs", settings.get("folder"));
    config.setString("rest.bind-address", "127.0.0.1");
    if (!settings.masks()) {
      config.setString("state.backend.type", "rocksdb");
      config.setString("state.backend.rocksdb.timer-service.factory", "HEAP");
      config.setString("state.backend.rocksdb.use-bloom-filter", "true");
      config.setString("taskmanager.memory.managed.size", "512m");
    }
    return config;
  }

  private static JobGraph job(Settings settings, Ends ends) {
    StreamExecutionEnvironment env = new StreamExecutionEnvironment(configuration(settings));
    DataStream<Tuple2<byte[], byte[]>> results =
        settings.masks()
            ? ends.read(env, new Masking(), WatermarkStrategy.noWatermarks())
            : Spend.totals(env, ends);
    ends.write(results);
    return env.getStreamGraph().getJobGraph();
  }
}
