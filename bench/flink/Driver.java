import com.sun.management.OperatingSystemMXBean;
import java.io.IOException;
import java.io.PrintWriter;
import java.lang.management.ManagementFactory;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.LocalDateTime;
import java.time.format.DateTimeFormatter;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.ObjectMapper;
import org.apache.flink.table.api.EnvironmentSettings;
import org.apache.flink.table.api.TableDescriptor;
import org.apache.flink.table.api.TableEnvironment;
import org.apache.flink.table.api.TableResult;
import org.apache.flink.types.Row;
import org.apache.flink.types.RowKind;
import org.apache.flink.util.CloseableIterator;

/**
 * Runs a SQL script on an embedded Flink cluster. Statements end with a semicolon at the end of a
 * line, and the last one is the job. Flink's settings come from properties, -Dflink.KEY=VALUE.
 *
 * <pre>
 * Driver time SCRIPT OUTPUT RUNS   runs the job RUNS times, printing nothing; writes each run's CPU seconds
 * Driver answer SCRIPT OUTPUT      runs a SELECT; writes its final table as JSON lines
 * </pre>
 */
public final class Driver {
    private static final String SETTING_PREFIX = "flink.";
    private static final DateTimeFormatter TIMESTAMP =
            DateTimeFormatter.ofPattern("yyyy-MM-dd HH:mm:ss.SSS");

    public static void main(String[] args) {
        // Exit explicitly: a failed job can leave cluster threads that keep the JVM alive.
        try {
            run(args);
            System.exit(0);
        } catch (Throwable failure) {
            failure.printStackTrace();
            System.exit(1);
        }
    }

    private static void run(String[] args) throws Exception {
        List<String> statements = statements(Path.of(args[1]));
        TableEnvironment tables = environment();
        statements.subList(0, statements.size() - 1).forEach(tables::executeSql);
        String job = statements.get(statements.size() - 1);
        try (PrintWriter output = new PrintWriter(Files.newBufferedWriter(Path.of(args[2])))) {
            switch (args[0]) {
                case "time" -> time(tables, job, Integer.parseInt(args[3]), output);
                case "answer" -> answer(tables.executeSql(job), output);
                default -> throw new IllegalArgumentException("unknown mode: " + args[0]);
            }
        }
    }

    static List<String> statements(Path script) throws IOException {
        return List.of(Files.readString(script).strip().split(";(\\R|$)"));
    }

    static Configuration settings() {
        Configuration settings = new Configuration();
        for (String name : System.getProperties().stringPropertyNames()) {
            if (name.startsWith(SETTING_PREFIX)) {
                settings.setString(name.substring(SETTING_PREFIX.length()), System.getProperty(name));
            }
        }
        return settings;
    }

    private static TableEnvironment environment() {
        return TableEnvironment.create(
                EnvironmentSettings.newInstance().inStreamingMode().withConfiguration(settings()).build());
    }

    private static void time(TableEnvironment tables, String job, int runs, PrintWriter output)
            throws Exception {
        OperatingSystemMXBean system = ManagementFactory.getPlatformMXBean(OperatingSystemMXBean.class);
        for (int run = 0; run < runs; run++) {
            // A run is not charged for collecting the garbage of the one before it.
            System.gc();
            long before = system.getProcessCpuTime();
            (job.strip().startsWith("INSERT") ? tables.executeSql(job) : discard(tables, job)).await();
            output.println((system.getProcessCpuTime() - before) / 1e9);
        }
    }

    private static TableResult discard(TableEnvironment tables, String select) {
        return tables.sqlQuery(select).executeInsert(TableDescriptor.forConnector("blackhole").build());
    }

    private static void answer(TableResult result, PrintWriter output) throws Exception {
        List<String> columns = result.getResolvedSchema().getColumnNames();
        ObjectMapper json = new ObjectMapper();
        Map<String, Integer> table = new HashMap<>();
        // Flink 2.3 sends the updates of some Top-1 queries with no retraction before them. Those
        // replace the row that has the same first column.
        Map<Object, String> byFirstColumn = new HashMap<>();
        boolean retracts = false;
        try (CloseableIterator<Row> changes = result.collect()) {
            while (changes.hasNext()) {
                Row row = changes.next();
                String line = json.writeValueAsString(fields(row, columns));
                String previous = byFirstColumn.put(row.getField(0), line);
                boolean adds = row.getKind() == RowKind.INSERT || row.getKind() == RowKind.UPDATE_AFTER;
                retracts |= !adds;
                if (row.getKind() == RowKind.UPDATE_AFTER && !retracts) {
                    count(table, previous, -1);
                }
                count(table, line, adds ? 1 : -1);
            }
        }
        table.forEach((line, copies) -> output.print((line + "\n").repeat(copies)));
    }

    private static void count(Map<String, Integer> table, String line, int change) {
        table.merge(line, change, (held, more) -> held + more == 0 ? null : held + more);
    }

    private static Map<String, Object> fields(Row row, List<String> columns) {
        Map<String, Object> fields = new HashMap<>();
        for (int column = 0; column < columns.size(); column++) {
            Object value = row.getField(column);
            fields.put(
                    columns.get(column),
                    value instanceof LocalDateTime time ? TIMESTAMP.format(time) : value);
        }
        return fields;
    }
}
