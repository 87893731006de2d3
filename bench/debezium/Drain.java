import io.debezium.embedded.Connect;
import io.debezium.engine.DebeziumEngine;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Properties;

/**
 * Runs Debezium's embedded engine on a file of its properties, and drops the changes without converting them.
 *
 * <p>It takes no change until the file `go-N` is there, then takes as many as that file says, and prints `drained N`.
 */
public class Drain {
  static int pass = 0;
  static long left = 0;

  public static void main(String[] arguments) throws Exception {
    var properties = new Properties();
    properties.load(Files.newBufferedReader(Path.of(arguments[0])));
    DebeziumEngine.create(Connect.class)
        .using(properties)
        .using(new DebeziumEngine.ConnectorCallback() {
          @Override
          public void pollingStarted() {
            System.out.println("started");
          }
        })
        .notifying((changes, committer) -> {
          for (var change : changes) {
            if (change.value().topic().endsWith(".orders")) count();
            committer.markProcessed(change);
          }
          committer.markBatchFinished();
        })
        .build()
        .run();
  }

  static void count() throws InterruptedException {
    if (left == 0) left = awaitPass(Path.of("go-" + ++pass));
    if (--left == 0) System.out.println("drained " + pass);
  }

  static long awaitPass(Path file) throws InterruptedException {
    while (true) {
      try {
        return Long.parseLong(Files.readString(file));
      } catch (java.io.IOException | NumberFormatException notYet) {
        Thread.sleep(20);
      }
    }
  }
}
