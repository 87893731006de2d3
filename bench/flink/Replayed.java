import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLong;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.connector.source.ReaderOutput;
import org.apache.flink.api.connector.source.SourceReader;
import org.apache.flink.api.connector.source.SourceReaderContext;
import org.apache.flink.api.connector.source.lib.NumberSequenceSource;
import org.apache.flink.api.connector.source.lib.NumberSequenceSource.NumberSequenceSplit;
import org.apache.flink.core.io.InputStatus;
import org.apache.flink.runtime.minicluster.MiniCluster;
import org.apache.flink.runtime.minicluster.MiniClusterConfiguration;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.sink.v2.DiscardingSink;

/**
 * {@code Replayed SLOTS WORK_MS START NAME=RATE,RATE,… …} is a cluster with a job for each name. Its rows come
 * due at those rates, one for each second, whether or not the job runs, as they would in a log.
 *
 * <p>Four times a second it prints, for each job: the name, the time, the slots, the starts, and how long ago the
 * oldest row that is not done was due.
 */
public final class Replayed {
    private static final Map<String, Log> LOGS = new ConcurrentHashMap<>();
    private static volatile long start = Long.MAX_VALUE;

    private record Log(double[] rates, AtomicLong done, AtomicLong starts) {
        /** The last rate goes on. */
        long due(double seconds) {
            double rows = rates[rates.length - 1] * Math.max(0, seconds - rates.length);
            for (int second = 0; second < Math.min(seconds, rates.length); second++) {
                rows += rates[second] * Math.min(1, seconds - second);
            }
            return (long) rows;
        }

        double behind(double now) {
            double then = now;
            while (due(then) > done.get()) {
                then -= 0.05;
            }
            return now - then;
        }
    }

    private static double now() {
        return Math.max(0, (System.currentTimeMillis() - start) / 1e3);
    }

    public static void main(String[] args) throws Exception {
        MiniCluster cluster = new MiniCluster(new MiniClusterConfiguration.Builder()
                .setConfiguration(Driver.settings())
                .setNumSlotsPerTaskManager(Integer.parseInt(args[0]))
                .setCommonBindAddress("127.0.0.1")
                .build());
        cluster.start();
        for (String job : Arrays.copyOfRange(args, 3, args.length)) {
            String[] parts = job.split("=");
            double[] rates = Arrays.stream(parts[1].split(",")).mapToDouble(Double::parseDouble).toArray();
            LOGS.put(parts[0], new Log(rates, new AtomicLong(), new AtomicLong()));
            submit(cluster, parts[0], Integer.parseInt(args[1]), Integer.parseInt(args[2]));
        }
        while (LOGS.values().stream().anyMatch(log -> log.starts.get() == 0)) {
            Thread.sleep(50);
        }
        for (start = System.currentTimeMillis(); ; Thread.sleep(250)) {
            for (var job : cluster.listJobs().get()) {
                Log log = LOGS.get(job.getJobName());
                int slots = 0;
                for (var vertex : cluster.getExecutionGraph(job.getJobId()).get().getVerticesTopologically()) {
                    slots = Math.max(slots, vertex.getParallelism());
                }
                System.out.println(job.getJobName() + " " + now() + " " + slots + " " + log.starts + " " + log.behind(now()));
            }
        }
    }

    private static void submit(MiniCluster cluster, String name, int workMillis, int parallelism) throws Exception {
        var job = StreamExecutionEnvironment.getExecutionEnvironment();
        // Rows are long, so that the queues hold few.
        job.fromSource(new Rows(name), WatermarkStrategy.noWatermarks(), "rows").setParallelism(1).setMaxParallelism(1)
                .map(number -> "x".repeat(2000), Types.STRING).setParallelism(1).setMaxParallelism(1)
                .rebalance()
                .map(row -> {
                    Thread.sleep(workMillis);
                    return LOGS.get(name).done.incrementAndGet();
                }, Types.LONG).name("work").setParallelism(parallelism)
                .sinkTo(new DiscardingSink<>()).setParallelism(parallelism);
        var graph = job.getStreamGraph();
        graph.setJobName(name);
        cluster.submitJob(graph.getJobGraph()).get();
    }

    /** After a restart it goes on from the rows that are done, as from a checkpoint taken just before. */
    private static final class Rows extends NumberSequenceSource {
        private final String name;

        Rows(String name) {
            super(0, Long.MAX_VALUE - 1);
            this.name = name;
        }

        @Override
        public SourceReader<Long, NumberSequenceSplit> createReader(SourceReaderContext context) {
            Log log = LOGS.get(name);
            AtomicLong next = new AtomicLong(log.done.get());
            log.starts.incrementAndGet();
            context.metricGroup().setPendingRecordsGauge(() -> log.due(now()) - next.get());
            return new SourceReader<>() {
                public InputStatus pollNext(ReaderOutput<Long> output) {
                    if (next.get() >= log.due(now())) {
                        return InputStatus.NOTHING_AVAILABLE;
                    }
                    output.collect(next.getAndIncrement());
                    return InputStatus.MORE_AVAILABLE;
                }

                public CompletableFuture<Void> isAvailable() {
                    return new CompletableFuture<Void>().completeOnTimeout(null, 10, TimeUnit.MILLISECONDS);
                }

                public List<NumberSequenceSplit> snapshotState(long checkpoint) {
                    return List.of();
                }

                public void start() {}

                public void addSplits(List<NumberSequenceSplit> splits) {}

                public void notifyNoMoreSplits() {}

                public void close() {}
            };
        }
    }
}
