<?xml version="1.0" encoding="UTF-8"?>
<!-- Names the Storm that `bench/run storm` fetches. The harness compiles the topology itself. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>isobar</groupId>
  <artifactId>storm-benchmark</artifactId>
  <version>0</version>
  <packaging>pom</packaging>
  <dependencies>
    <dependency>
      <groupId>org.apache.storm</groupId>
      <artifactId>storm-server</artifactId>
      <version>${storm.version}</version>
    </dependency>
  </dependencies>
</project>
