import java.nio.file.Path;
import java.util.List;
import java.util.concurrent.atomic.AtomicReference;
import java.util.concurrent.locks.LockSupport;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.table.api.bridge.java.StreamTableEnvironment;

/**
 * {@code Paced SCRIPT ROWS_PER_SECOND} runs a script as {@link Driver} does, until it is killed. The
 * script can read the table {@code paced}, whose column {@code n} counts from 0 on a fixed schedule.
 *
 * <p>Flink's datagen only limits its rate, so it would never make up the time that a restart took.
 * Here the rows that came due meanwhile are a backlog, as they would be in a log.
 */
public final class Paced {
    private static final long SHORTEST_SLEEP_NANOS = 1_000_000;
    /** When row 0 was due. It is static so that it outlasts the job's restarts. */
    private static final AtomicReference<Long> START = new AtomicReference<>();

    public static void main(String[] args) {
        try {
            run(Driver.statements(Path.of(args[0])), Long.parseLong(args[1]));
        } catch (Throwable failure) {
            failure.printStackTrace();
        }
        System.exit(1);
    }

    private static void run(List<String> statements, long rate) throws Exception {
        var streams = StreamExecutionEnvironment.getExecutionEnvironment(Driver.settings());
        var tables = StreamTableEnvironment.create(streams);
        DataStream<Long> numbers =
                streams.fromSequence(0, Integer.MAX_VALUE).map(n -> whenDue(n, rate), Types.LONG);
        tables.createTemporaryView("paced", tables.fromDataStream(numbers).as("n"));
        statements.subList(0, statements.size() - 1).forEach(tables::executeSql);
        tables.executeSql(statements.get(statements.size() - 1)).await();
    }

    private static long whenDue(long n, long rate) {
        long start = START.updateAndGet(known -> known == null ? System.nanoTime() : known);
        long due = start + n * 1_000_000_000 / rate;
        for (long wait; (wait = due - System.nanoTime()) > 0; ) {
            LockSupport.parkNanos(Math.max(wait, SHORTEST_SLEEP_NANOS));
        }
        return n;
    }
}
