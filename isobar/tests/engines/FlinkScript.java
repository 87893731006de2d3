import java.nio.file.Files;
import java.nio.file.Path;
import org.apache.flink.table.api.EnvironmentSettings;
import org.apache.flink.table.api.TableEnvironment;

/** Runs the script in a file on Flink, and takes SET as Flink's SQL client does. */
public final class FlinkScript {
    public static void main(String[] arguments) throws Exception {
        TableEnvironment tables = TableEnvironment.create(EnvironmentSettings.inStreamingMode());
        for (String key : "rest.address rest.bind-address jobmanager.bind-host taskmanager.host taskmanager.bind-host".split(" ")) {
            tables.getConfig().set(key, "127.0.0.1");
        }
        for (String statement : Files.readString(Path.of(arguments[0])).strip().split(";(\\R+|$)")) {
            if (statement.startsWith("SET")) {
                String[] parts = statement.split("'");
                tables.getConfig().set(parts[1], parts[3]);
            } else {
                tables.executeSql(statement).await();
            }
        }
        System.exit(0);
    }
}
