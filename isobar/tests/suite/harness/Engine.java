import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.*;
import org.apache.hadoop.conf.Configuration;
import org.apache.iceberg.*;
import org.apache.iceberg.catalog.*;
import org.apache.iceberg.data.IcebergGenerics;
import org.apache.iceberg.data.InternalRecordWrapper;
import org.apache.iceberg.data.Record;
import org.apache.iceberg.data.parquet.GenericParquetWriter;
import org.apache.iceberg.expressions.Expression;
import org.apache.iceberg.expressions.Expressions;
import org.apache.iceberg.io.DataWriter;
import org.apache.iceberg.parquet.Parquet;
import org.apache.iceberg.types.Types;
import org.apache.iceberg.util.ByteBuffers;

/** Another engine, made of Iceberg's own library. It takes a catalog's properties, and then an order on each line. */
public class Engine {
  static final PrintStream OUT = new PrintStream(System.out, false, StandardCharsets.UTF_8);

  public static void main(String[] arguments) throws Exception {
    var properties = new HashMap<String, String>();
    for (var argument : arguments) {
      var parts = argument.split("=", 2);
      properties.put(parts[0].replace("catalog-type", "type"), parts[1]);
    }
    var catalog = CatalogUtil.buildIcebergCatalog("lake", properties, new Configuration());
    var orders = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    for (String line; (line = orders.readLine()) != null; ) {
      var words = line.split(" ", 4);
      var name = TableIdentifier.of("db", words[1]);
      switch (words[0]) {
        case "create" -> catalog.createTable(name, SchemaParser.fromJson(words[2]));
        case "drop" -> catalog.dropTable(name);
        default -> {
          if (catalog.tableExists(name)) obey(catalog.loadTable(name), words);
        }
      }
      OUT.println("done");
      OUT.flush();
    }
  }

  static void obey(Table table, String[] words) throws Exception {
    switch (words[0]) {
      case "rows" -> read(table, Expressions.alwaysTrue()).forEach(row -> OUT.println(show(row)));
      case "where" -> read(table, Expressions.equal(words[2], literal(words[3]))).forEach(row -> OUT.println(show(row)));
      case "files-where" -> {
        for (var task : table.newScan().filter(Expressions.equal(words[2], literal(words[3]))).planFiles()) OUT.println(task.file().location());
      }
      case "misplaced" -> showMisplaced(table);
      case "snapshots" -> table.snapshots().forEach(snapshot -> OUT.println(snapshot.operation() + " " + snapshot.summary().get("added-records")));
      case "manifests" -> table.currentSnapshot().allManifests(table.io()).forEach(manifest -> OUT.println(manifest.path()));
      case "bucket" -> table.updateSpec().addField(Expressions.bucket(words[2], 3)).commit();
      case "compact" -> compact(table);
      case "expire" -> table.expireSnapshots().expireOlderThan(Long.MAX_VALUE).commit();
      default -> throw new IllegalArgumentException(words[0]);
    }
  }

  static Object literal(String text) {
    return text.matches("-?\\d+") ? (Object) Long.parseLong(text) : text;
  }

  static List<Record> read(Table table, Expression filter) throws Exception {
    var rows = new ArrayList<Record>();
    try (var found = IcebergGenerics.read(table).where(filter).build()) {
      found.forEach(rows::add);
    }
    return rows;
  }

  /** Prints each partition that has another number of rows than Iceberg would put there. */
  static void showMisplaced(Table table) throws Exception {
    var counts = new TreeMap<String, Long>();
    for (var row : read(table, Expressions.alwaysTrue())) counts.merge(table.spec().partitionToPath(partitionOf(table, row)), 1L, Long::sum);
    for (var task : table.newScan().planFiles()) counts.merge(task.spec().partitionToPath(task.partition()), -task.file().recordCount(), Long::sum);
    counts.forEach((partition, surplus) -> {
      if (surplus != 0) OUT.println(partition);
    });
  }

  static PartitionKey partitionOf(Table table, Record row) {
    var key = new PartitionKey(table.spec(), table.schema());
    key.partition(new InternalRecordWrapper(table.schema().asStruct()).wrap(row));
    return key;
  }

  /** Rewrites all rows into a file for each partition, while others may commit. */
  static void compact(Table table) throws Exception {
    var base = table.currentSnapshot();
    if (base == null) return;
    var rewrite = table.newRewrite().validateFromSnapshot(base.snapshotId()).dataSequenceNumber(base.sequenceNumber());
    for (var task : table.newScan().useSnapshot(base.snapshotId()).planFiles()) rewrite.deleteFile(task.file());
    var partitions = new HashMap<PartitionKey, List<Record>>();
    for (var row : IcebergGenerics.read(table).useSnapshot(base.snapshotId()).build()) {
      partitions.computeIfAbsent(partitionOf(table, row), key -> new ArrayList<>()).add(row);
    }
    for (var partition : partitions.entrySet()) {
      var file = table.io().newOutputFile(table.locationProvider().newDataLocation(UUID.randomUUID() + ".parquet"));
      DataWriter<Record> writer = Parquet.writeData(file).forTable(table).withPartition(partition.getKey()).createWriterFunc(GenericParquetWriter::create).build();
      try (writer) {
        writer.write(partition.getValue());
      }
      rewrite.addFile(writer.toDataFile());
    }
    rewrite.commit();
  }

  static String show(Object value) {
    if (value instanceof Record row) {
      var parts = new ArrayList<String>();
      for (Types.NestedField field : row.struct().fields()) parts.add(show(row.getField(field.name())));
      return String.join("|", parts);
    }
    if (value instanceof ByteBuffer bytes) return HexFormat.of().formatHex(ByteBuffers.toByteArray(bytes));
    if (value instanceof List<?> items) return items.stream().map(Engine::show).toList().toString();
    return value == null ? "NULL" : value.toString();
  }
}
