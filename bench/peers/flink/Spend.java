package peers;

import java.io.IOException;
import java.nio.charset.StandardCharsets;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.api.java.tuple.Tuple3;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.windowing.WindowFunction;
import org.apache.flink.streaming.api.windowing.assigners.TumblingEventTimeWindows;
import org.apache.flink.streaming.api.windowing.windows.TimeWindow;
import org.apache.flink.util.Collector;

/**
 * The job of spend.yaml. A payment is an account, a time and cents. A total is an account, a count
 * and cents.
 */
final class Spend {
  private static final TypeInformation<Tuple3<String, Long, Long>> TRIPLE =
      Types.TUPLE(Types.STRING, Types.LONG, Types.LONG);

  private Spend() {}

  static DataStream<Tuple2<byte[], byte[]>> totals(StreamExecutionEnvironment env, Ends ends) {
    WatermarkStrategy<Tuple3<String, Long, Long>> watermarks =
        WatermarkStrategy.<Tuple3<String, Long, Long>>forBoundedOutOfOrderness(Results.OUT_OF_ORDER)
            .withTimestampAssigner((payment, stamp) -> payment.f1);
    return ends.read(env, new Read(), watermarks)
        .transform("local totals", TRIPLE, new LocalTotals())
        .keyBy(total -> total.f0, Types.STRING)
        .window(TumblingEventTimeWindows.of(Results.WINDOW))
        .reduce((a, b) -> Tuple3.of(a.f0, a.f1 + b.f1, a.f2 + b.f2), new Write(), Ends.RECORD);
  }

  private static final class Read implements Ends.Parser<Tuple3<String, Long, Long>> {
    private static final long serialVersionUID = 1;

    @Override
    public Tuple3<String, Long, Long> parse(byte[] key, byte[] value) throws IOException {
      Payment payment = Payment.parse(value);
      return Tuple3.of(payment.account(), payment.time(), payment.cents());
    }

    @Override
    public TypeInformation<Tuple3<String, Long, Long>> getProducedType() {
      return TRIPLE;
    }
  }

  private static final class Write
      implements WindowFunction<
          Tuple3<String, Long, Long>, Tuple2<byte[], byte[]>, String, TimeWindow> {
    private static final long serialVersionUID = 1;

    private transient Results results;

    @Override
    public void apply(
        String account,
        TimeWindow window,
        Iterable<Tuple3<String, Long, Long>> totals,
        Collector<Tuple2<byte[], byte[]>> out) {
      if (results == null) {
        results = new Results();
      }
      Tuple3<String, Long, Long> total = totals.iterator().next();
      byte[] value = results.write(window.getStart(), account, total.f1, total.f2);
      out.collect(Tuple2.of(account.getBytes(StandardCharsets.UTF_8), value));
    }
  }
}
