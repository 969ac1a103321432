package peers;

import java.util.HashMap;
import java.util.Map;
import java.util.SortedMap;
import java.util.TreeMap;
import org.apache.flink.api.java.tuple.Tuple3;
import org.apache.flink.streaming.api.operators.AbstractStreamOperator;
import org.apache.flink.streaming.api.operators.OneInputStreamOperator;
import org.apache.flink.streaming.api.watermark.Watermark;
import org.apache.flink.streaming.runtime.streamrecord.StreamRecord;

/** Adds payments up before the shuffle, until their window ends or a checkpoint comes. */
final class LocalTotals extends AbstractStreamOperator<Tuple3<String, Long, Long>>
    implements OneInputStreamOperator<Tuple3<String, Long, Long>, Tuple3<String, Long, Long>> {
  private static final long serialVersionUID = 1;
  private static final long WINDOW = Results.WINDOW.toMillis();

  /** By the last millisecond of the window. */
  private final TreeMap<Long, Map<String, long[]>> windows = new TreeMap<>();

  @Override
  public void processElement(StreamRecord<Tuple3<String, Long, Long>> record) {
    Tuple3<String, Long, Long> payment = record.getValue();
    long[] totals =
        windows
            .computeIfAbsent((payment.f1 / WINDOW + 1) * WINDOW - 1, last -> new HashMap<>())
            .computeIfAbsent(payment.f0, account -> new long[2]);
    totals[0]++;
    totals[1] += payment.f2;
  }

  @Override
  public void processWatermark(Watermark mark) throws Exception {
    send(windows.headMap(mark.getTimestamp(), true));
    super.processWatermark(mark);
  }

  @Override
  public void prepareSnapshotPreBarrier(long checkpoint) {
    send(windows);
  }

  private void send(SortedMap<Long, Map<String, long[]>> due) {
    StreamRecord<Tuple3<String, Long, Long>> record = new StreamRecord<>(null);
    due.forEach(
        (last, accounts) ->
            accounts.forEach(
                (account, it) ->
                    output.collect(record.replace(Tuple3.of(account, it[0], it[1]), last))));
    due.clear();
  }
}
