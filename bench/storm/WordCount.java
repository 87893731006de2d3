import com.sun.management.OperatingSystemMXBean;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.lang.management.ManagementFactory;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.StringTokenizer;
import org.apache.storm.Config;
import org.apache.storm.StormSubmitter;
import org.apache.storm.shade.net.minidev.json.JSONValue;
import org.apache.storm.spout.SpoutOutputCollector;
import org.apache.storm.task.OutputCollector;
import org.apache.storm.task.ShellBolt;
import org.apache.storm.task.TopologyContext;
import org.apache.storm.topology.IRichBolt;
import org.apache.storm.topology.OutputFieldsDeclarer;
import org.apache.storm.topology.TopologyBuilder;
import org.apache.storm.topology.base.BaseRichBolt;
import org.apache.storm.topology.base.BaseRichSpout;
import org.apache.storm.tuple.Fields;
import org.apache.storm.tuple.Tuple;
import org.apache.storm.tuple.Values;

/**
 * Submits a word count that reads a file several times in one worker, and measures each pass.
 *
 * <pre>
 * WordCount INPUT FOLDER PASSES ACKS [SPLITTER...]
 * </pre>
 *
 * <p>ACKS is true or false. SPLITTER is the command of a multilang bolt that replaces {@link Split}.
 *
 * <p>Pass N, from 0, leaves its counts in FOLDER/counts-N.jsonl, and then in FOLDER/cost-N its CPU
 * seconds, the subprocess's part of them, and the worker's peak resident bytes. What spoils a
 * measurement is told in FOLDER/failure. The pass's number follows its last line through the
 * topology, which marks the end only because each component has one executor.
 */
public final class WordCount {
    private static final int NUDGE = -1;
    private static final long MARKER_INTERVAL_NANOSECONDS = 50_000_000;

    // The executors share the one worker's JVM, and so these.
    private static volatile long cpuAtStart;
    private static volatile long subprocessCpuAtStart;
    private static volatile int passesDone;

    public static void main(String[] args) throws Exception {
        boolean acks = Boolean.parseBoolean(args[3]);
        String[] splitter = Arrays.copyOfRange(args, 4, args.length);
        IRichBolt split = splitter.length == 0 ? new Split(acks) : new ShellSplit(splitter);
        TopologyBuilder builder = new TopologyBuilder();
        builder.setSpout("lines", new Lines(args[0], args[1], Integer.parseInt(args[2]), acks));
        builder.setBolt("split", split).localOrShuffleGrouping("lines");
        builder.setBolt("count", new Count(args[1], acks)).fieldsGrouping("split", new Fields("word"));
        Config config = new Config();
        config.setNumWorkers(1);
        config.setNumAckers(acks ? 1 : 0);
        StormSubmitter.submitTopology("word-count", config, builder.createTopology());
    }

    public static final class Lines extends BaseRichSpout {
        private final String input;
        private final String folder;
        private final int passes;
        private final boolean acks;
        private transient SpoutOutputCollector collector;
        private transient BufferedReader reader;
        private int passesBegun;
        private long emitted;
        private long acked;
        private long lastMarker;

        Lines(String input, String folder, int passes, boolean acks) {
            this.input = input;
            this.folder = folder;
            this.passes = passes;
            this.acks = acks;
        }

        @Override
        public void open(Map<String, Object> config, TopologyContext context, SpoutOutputCollector collector) {
            this.collector = collector;
            lastMarker = System.nanoTime();
            if (Files.exists(Path.of(folder, "started"))) {
                publish(folder, "failure", "the worker died, and was started again");
            }
            publish(folder, "started", "");
        }

        @Override
        public void nextTuple() {
            try {
                if (reader != null) {
                    emitLine();
                } else if (passesDone < passesBegun) {
                    emitMarker();
                } else if (passesBegun < passes) {
                    // A pass is not charged for collecting the garbage of the one before it.
                    System.gc();
                    passesBegun++;
                    subprocessCpuAtStart = subprocessCpuNanoseconds();
                    cpuAtStart = cpuNanoseconds();
                    reader = Files.newBufferedReader(Path.of(input));
                }
            } catch (IOException error) {
                throw new UncheckedIOException(error);
            }
        }

        private void emitLine() throws IOException {
            String line = reader.readLine();
            if (line != null) {
                collector.emit(new Values(line), acks ? Long.valueOf(++emitted) : null);
            } else {
                reader.close();
                reader = null;
            }
        }

        /**
         * After back pressure, Storm can leave tuples in a batch until another takes the same
         * path. So markers repeat, and are acked like lines. They end the pass once every line is.
         */
        private void emitMarker() {
            if (System.nanoTime() - lastMarker >= MARKER_INTERVAL_NANOSECONDS) {
                lastMarker = System.nanoTime();
                int marker = acked == emitted ? passesBegun - 1 : NUDGE;
                collector.emit(new Values(marker), acks ? "marker" : null);
            }
        }

        @Override
        public void ack(Object id) {
            if (id instanceof Long) {
                acked++;
            }
        }

        /** Nothing is kept for a replay, which would count some words twice. */
        @Override
        public void fail(Object id) {
            publish(folder, "failure", "a line was not acked in time");
        }

        @Override
        public void declareOutputFields(OutputFieldsDeclarer declarer) {
            declarer.declare(new Fields("line"));
        }
    }

    public static final class Split extends BaseRichBolt {
        private final boolean acks;
        private transient OutputCollector collector;

        Split(boolean acks) {
            this.acks = acks;
        }

        @Override
        public void prepare(Map<String, Object> config, TopologyContext context, OutputCollector collector) {
            this.collector = collector;
        }

        @Override
        public void execute(Tuple tuple) {
            List<Tuple> anchors = acks ? List.of(tuple) : null;
            if (tuple.getValue(0) instanceof String line) {
                for (StringTokenizer words = new StringTokenizer(line); words.hasMoreTokens(); ) {
                    collector.emit(anchors, new Values(words.nextToken()));
                }
            } else {
                collector.emit(anchors, new Values(tuple.getValue(0)));
            }
            if (acks) {
                collector.ack(tuple);
            }
        }

        @Override
        public void declareOutputFields(OutputFieldsDeclarer declarer) {
            declarer.declare(new Fields("word"));
        }
    }

    public static final class ShellSplit extends ShellBolt implements IRichBolt {
        ShellSplit(String[] command) {
            super(command);
            // The jar has no resources folder to run it in.
            changeChildCWD(false);
        }

        /**
         * A shell bolt emits from a thread of its own, whose batches Storm's timer does not flush.
         * Flushing them at each marker lets a pass end without turning batching off.
         */
        @Override
        public void prepare(Map<String, Object> config, TopologyContext context, OutputCollector collector) {
            super.prepare(config, context, new OutputCollector(collector) {
                @Override
                public void ack(Tuple tuple) {
                    super.ack(tuple);
                    if (tuple.getValue(0) instanceof Number) {
                        flush();
                    }
                }
            });
        }

        @Override
        public void declareOutputFields(OutputFieldsDeclarer declarer) {
            declarer.declare(new Fields("word"));
        }

        @Override
        public Map<String, Object> getComponentConfiguration() {
            return null;
        }
    }

    public static final class Count extends BaseRichBolt {
        private final String folder;
        private final boolean acks;
        private final HashMap<String, long[]> counts = new HashMap<>();
        private transient OutputCollector collector;

        Count(String folder, boolean acks) {
            this.folder = folder;
            this.acks = acks;
        }

        @Override
        public void prepare(Map<String, Object> config, TopologyContext context, OutputCollector collector) {
            this.collector = collector;
        }

        @Override
        public void execute(Tuple tuple) {
            if (tuple.getValue(0) instanceof String word) {
                counts.computeIfAbsent(word, unseen -> new long[1])[0]++;
            } else if (((Number) tuple.getValue(0)).intValue() == passesDone) {
                endPass();
            }
            if (acks) {
                collector.ack(tuple);
            }
        }

        private void endPass() {
            double workerSeconds = (cpuNanoseconds() - cpuAtStart) / 1e9;
            double subprocessSeconds = (subprocessCpuNanoseconds() - subprocessCpuAtStart) / 1e9;
            String cost = (workerSeconds + subprocessSeconds) + " " + subprocessSeconds + " " + peakResidentBytes();
            try (var output = Files.newBufferedWriter(Path.of(folder, "counts-" + passesDone + ".jsonl"))) {
                for (var entry : counts.entrySet()) {
                    String word = JSONValue.escape(entry.getKey());
                    output.write("{\"word\": \"" + word + "\", \"count\": " + entry.getValue()[0] + "}\n");
                }
            } catch (IOException error) {
                throw new UncheckedIOException(error);
            }
            counts.clear();
            publish(folder, "cost-" + passesDone, cost);
            passesDone++;
        }

        @Override
        public void declareOutputFields(OutputFieldsDeclarer declarer) {}
    }

    private static long cpuNanoseconds() {
        return ManagementFactory.getPlatformMXBean(OperatingSystemMXBean.class).getProcessCpuTime();
    }

    private static long subprocessCpuNanoseconds() {
        return ProcessHandle.current()
                .children()
                .mapToLong(child -> child.info().totalCpuDuration().orElseThrow().toNanos())
                .sum();
    }

    private static long peakResidentBytes() {
        try (var status = Files.lines(Path.of("/proc/self/status"))) {
            String peak = status.filter(line -> line.startsWith("VmHWM:")).findFirst().orElseThrow();
            return Long.parseLong(peak.replaceAll("\\D", "")) * 1024;
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
    }

    /** The file appears whole, since the harness reads it as soon as it exists. */
    private static void publish(String folder, String name, String text) {
        try {
            Path partial = Files.writeString(Path.of(folder, name + ".partial"), text);
            Files.move(partial, Path.of(folder, name), StandardCopyOption.ATOMIC_MOVE);
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
    }
}
