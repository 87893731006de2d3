import java.util.Map;
import org.apache.storm.Config;
import org.apache.storm.StormSubmitter;
import org.apache.storm.spout.SpoutOutputCollector;
import org.apache.storm.task.TopologyContext;
import org.apache.storm.topology.BasicOutputCollector;
import org.apache.storm.topology.OutputFieldsDeclarer;
import org.apache.storm.topology.TopologyBuilder;
import org.apache.storm.topology.base.BaseBasicBolt;
import org.apache.storm.topology.base.BaseRichSpout;
import org.apache.storm.tuple.Fields;
import org.apache.storm.tuple.Tuple;
import org.apache.storm.tuple.Values;
import org.apache.storm.utils.Utils;

/** Submits two topologies. Each gets 100 rows a second, and its bolt "work" needs 20 ms for one. */
public final class StormJobs {
    public static void main(String[] arguments) throws Exception {
        for (var job : Map.of("under", 1, "over", 6).entrySet()) {
            TopologyBuilder builder = new TopologyBuilder();
            builder.setSpout("rows", new Rows());
            builder.setBolt("work", new Work(), job.getValue()).setNumTasks(12).shuffleGrouping("rows");
            StormSubmitter.submitTopology(job.getKey(), new Config(), builder.createTopology());
        }
    }

    /** What it cannot emit in time, it skips. */
    public static final class Rows extends BaseRichSpout {
        private SpoutOutputCollector collector;
        private long due;

        @Override
        public void open(Map<String, Object> settings, TopologyContext context, SpoutOutputCollector collector) {
            this.collector = collector;
        }

        @Override
        public void nextTuple() {
            long now = System.currentTimeMillis();
            if (now >= due) {
                due = Math.max(due, now - 200) + 10;
                collector.emit(new Values(due), due);
            }
        }

        @Override
        public void declareOutputFields(OutputFieldsDeclarer declarer) {
            declarer.declare(new Fields("due"));
        }
    }

    public static final class Work extends BaseBasicBolt {
        @Override
        public void execute(Tuple tuple, BasicOutputCollector collector) {
            Utils.sleep(20);
        }

        @Override
        public void declareOutputFields(OutputFieldsDeclarer declarer) {}
    }
}
