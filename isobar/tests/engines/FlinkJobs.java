import java.nio.file.Files;
import java.nio.file.Path;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.connector.source.util.ratelimit.RateLimiterStrategy;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.connector.datagen.source.DataGeneratorSource;
import org.apache.flink.runtime.minicluster.MiniCluster;
import org.apache.flink.runtime.minicluster.MiniClusterConfiguration;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.sink.v2.DiscardingSink;
import org.apache.flink.streaming.api.functions.source.datagen.RandomGenerator;

/**
 * A Flink cluster with two jobs. Each gets 100 rows a second, and its vertex "work" needs 20 ms for one.
 * The arguments are Flink's settings, as KEY=VALUE. "over" is submitted again once the file "again" is there.
 * The job that the setting "checkpointed" names takes checkpoints.
 * With the setting "idle", it has a third job, whose source is that of SQL's datagen and tells no busy time.
 */
public final class FlinkJobs {
    public static void main(String[] arguments) throws Exception {
        Configuration settings = new Configuration();
        for (String argument : arguments) {
            String[] parts = argument.split("=", 2);
            settings.setString(parts[0], parts[1]);
        }
        int slots = Integer.parseInt(settings.getString("taskmanager.numberOfTaskSlots", "14"));
        MiniCluster cluster = new MiniCluster(new MiniClusterConfiguration.Builder()
                .setConfiguration(settings).setNumSlotsPerTaskManager(slots).setCommonBindAddress("127.0.0.1").build());
        cluster.start();
        submit(cluster, "under", 1, settings);
        submit(cluster, "over", 6, settings);
        if (settings.containsKey("idle")) {
            submitIdle(cluster);
        }
        System.out.println("Submitted.");
        while (!Files.exists(Path.of("again"))) {
            Thread.sleep(100);
        }
        submit(cluster, "over", 3, settings);
        Thread.currentThread().join();
    }

    private static void submit(MiniCluster cluster, String name, int parallelism, Configuration settings) throws Exception {
        StreamExecutionEnvironment job = StreamExecutionEnvironment.getExecutionEnvironment();
        if (settings.getString("checkpointed", "").equals(name)) {
            job.enableCheckpointing(1000);
        }
        // Rows are long, so that the queues hold few.
        DataGeneratorSource<String> rows = new DataGeneratorSource<>(
                number -> "x".repeat(2000), Long.MAX_VALUE, RateLimiterStrategy.perSecond(100), Types.STRING);
        job.fromSource(rows, WatermarkStrategy.noWatermarks(), "rows").setParallelism(1)
                .rebalance().map(FlinkJobs::work).name("work").setParallelism(parallelism)
                .sinkTo(new DiscardingSink<>()).setParallelism(parallelism);
        var graph = job.getStreamGraph();
        graph.setJobName(name);
        cluster.submitJob(graph.getJobGraph()).get();
    }

    private static void submitIdle(MiniCluster cluster) throws Exception {
        StreamExecutionEnvironment job = StreamExecutionEnvironment.getExecutionEnvironment().setParallelism(4);
        var rows = new org.apache.flink.streaming.api.functions.source.datagen.DataGeneratorSource<>(
                RandomGenerator.longGenerator(0, 9), 8, null);
        job.addSource(rows, "rows", Types.LONG).sinkTo(new DiscardingSink<>());
        var graph = job.getStreamGraph();
        graph.setJobName("idle");
        cluster.submitJob(graph.getJobGraph()).get();
    }

    private static String work(String row) throws InterruptedException {
        Thread.sleep(20);
        return row;
    }
}
