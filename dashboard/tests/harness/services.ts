/** Real services for a site. `scripts/services` installs them. */

import { chmodSync, chownSync, mkdirSync } from "node:fs";
import { join } from "node:path";
import { freePort, type Process, type Site } from "./site";

/** PostgreSQL does not run as root. */
const NOBODY = 65534;
const SMALL_JAVA = ["-Xmx512m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"];

export const DATABASE_PASSWORD = "not-for-the-page";

/** Returns its address. */
export async function zookeeper(site: Site): Promise<string> {
  const port = await freePort();
  site.write(
    "zoo.cfg",
    `tickTime=500\ndataDir=./zoo\nclientPortAddress=127.0.0.1\nclientPort=${port}\nadmin.enableServer=false\n`,
  );
  const jars = "/usr/share/java/zookeeper.jar:/usr/share/java/slf4j-simple.jar";
  const main = "org.apache.zookeeper.server.ZooKeeperServerMain";
  await site.start("java", [...SMALL_JAVA, "-cp", jars, main, "./zoo.cfg"]).says(/binding to port/);
  return `127.0.0.1:${port}`;
}

/** Starts a broker with one topic, and returns the options of a table on that. */
export async function kafka(site: Site, topic: string, partitions: number): Promise<string> {
  const address = `127.0.0.1:${await freePort()}`;
  const controller = `127.0.0.1:${await freePort()}`;
  site.write(
    "kafka.properties",
    `process.roles=broker,controller
    node.id=1
    log.dirs=kafka
    log.cleaner.enable=false
    listeners=PLAINTEXT://${address},CONTROLLER://${controller}
    controller.listener.names=CONTROLLER
    controller.quorum.voters=1@${controller}
    offsets.topic.replication.factor=1
    offsets.topic.num.partitions=1`,
  );
  site.write(
    "CreateTopic.java",
    `import java.util.*;
    import org.apache.kafka.clients.admin.*;
    class CreateTopic {
      public static void main(String[] args) throws Exception {
        try (var admin = Admin.create(Map.<String, Object>of("bootstrap.servers", "${address}"))) {
          admin.createTopics(List.of(new NewTopic("${topic}", ${partitions}, (short) 1))).all().get();
        }
      }
    }`,
  );
  const format = ["format", "-t", "aXNvYmFyLXRlc3RzLTAwMQ", "-c", "kafka.properties"];
  await site.run("kafka-java", [...SMALL_JAVA, "kafka.tools.StorageTool", ...format]);
  site.start("kafka-java", [...SMALL_JAVA, "kafka.Kafka", "kafka.properties"]);
  await site.run("kafka-java", [...SMALL_JAVA, "CreateTopic.java"]);
  return `'connector' = 'kafka', 'topic' = '${topic}', 'properties.bootstrap.servers' = '${address}', 'format' = 'json'`;
}

export interface Database {
  /** The options of a table in it. */
  table: (name: string) => string;
  /** Starts these statements in one transaction. */
  execute: (statements: string) => Process;
}

export async function postgres(site: Site): Promise<Database> {
  const port = await freePort();
  const cwd = join(site.folder, "postgres");
  const owner = process.getuid?.() === 0 ? { uid: NOBODY, gid: NOBODY } : undefined;
  mkdirSync(cwd);
  chmodSync(site.folder, 0o711);
  if (owner) chownSync(cwd, NOBODY, NOBODY);
  site.write("postgres/password", DATABASE_PASSWORD);
  const init =
    "--pgdata=data --username=isobar --pwfile=password --auth=scram-sha-256 --encoding=UTF8 --locale=C --no-sync";
  await site.run("initdb", init.split(" "), { cwd, ...owner });
  const args = ["-D", "data", "-h", "127.0.0.1", "-p", String(port), "-k", "", "-F"];
  await site
    .start("postgres", args, { cwd, ...owner, killSignal: "SIGQUIT" })
    .says(/ready to accept connections/);
  const place = `127.0.0.1:${port}/postgres`;
  return {
    table: (name) =>
      `'connector' = 'jdbc', 'url' = 'jdbc:postgresql://${place}', 'table-name' = '${name}', 'username' = 'isobar', 'password' = '${DATABASE_PASSWORD}'`,
    execute: (statements) =>
      site.start("psql", [
        "--no-psqlrc",
        "-c",
        statements,
        `postgresql://isobar:${DATABASE_PASSWORD}@${place}`,
      ]),
  };
}

/** Makes a certificate for loopback, and returns a server's flags for it. */
export async function certificate(site: Site): Promise<string[]> {
  const request =
    "req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=isobar -keyout key.pem -out cert.pem " +
    "-addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1";
  await site.run("openssl", request.split(" "));
  return ["--tls-cert", "cert.pem", "--tls-key", "key.pem", "--tls-ca", "cert.pem"];
}
