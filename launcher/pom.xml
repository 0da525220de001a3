<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0"
         xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"
         xsi:schemaLocation="http://maven.apache.org/POM/4.0.0 https://maven.apache.org/xsd/maven-4.0.0.xsd">
  <modelVersion>4.0.0</modelVersion>

  <parent>
    <groupId>io.muster</groupId>
    <artifactId>muster-parent</artifactId>
    <version>0.1.0</version>
  </parent>

  <artifactId>muster-launcher</artifactId>
  <description>The muster command.</description>

  <properties>
    <module.name>io.muster.launcher</module.name>
  </properties>

  <dependencies>
    <dependency>
      <groupId>io.muster</groupId>
      <artifactId>muster-spawn</artifactId>
      <version>${project.version}</version>
    </dependency>
    <dependency>
      <groupId>io.muster</groupId>
      <artifactId>muster-testing</artifactId>
      <version>${project.version}</version>
      <scope>runtime</scope>
    </dependency>
    <dependency>
      <groupId>io.muster</groupId>
      <artifactId>muster-hazelcast</artifactId>
      <version>${project.version}</version>
      <scope>runtime</scope>
    </dependency>
    <dependency>
      <groupId>io.muster</groupId>
      <artifactId>muster-gpu</artifactId>
      <version>${project.version}</version>
    </dependency>
    <dependency>
      <groupId>io.muster</groupId>
      <artifactId>muster-store</artifactId>
      <version>${project.version}</version>
    </dependency>
    <dependency>
      <groupId>io.muster</groupId>
      <artifactId>muster-state</artifactId>
      <version>${project.version}</version>
    </dependency>
    <dependency>
      <groupId>info.picocli</groupId>
      <artifactId>picocli</artifactId>
      <version>${picocli.version}</version>
    </dependency>
    <dependency>
      <groupId>com.google.code.gson</groupId>
      <artifactId>gson</artifactId>
    </dependency>
    <dependency>
      <groupId>io.prometheus</groupId>
      <artifactId>prometheus-metrics-exporter-httpserver</artifactId>
      <version>${prometheus.version}</version>
      <exclusions>
        <exclusion>
          <!-- Protocol buffers. The text formats are enough. -->
          <groupId>io.prometheus</groupId>
          <artifactId>prometheus-metrics-exposition-formats</artifactId>
        </exclusion>
      </exclusions>
    </dependency>
  </dependencies>

  <build>
    <finalName>${project.artifactId}</finalName>
    <plugins>
      <plugin>
        <artifactId>maven-dependency-plugin</artifactId>
        <executions>
          <execution>
            <id>gather-jars-for-bin-muster</id>
            <phase>package</phase>
            <goals>
              <goal>copy-dependencies</goal>
            </goals>
            <configuration>
              <includeScope>runtime</includeScope>
              <outputDirectory>${project.build.directory}/lib</outputDirectory>
              <stripVersion>true</stripVersion>
              <!-- No module name can be derived from jcuda-natives-linux-x86_64.jar. -->
              <stripClassifier>true</stripClassifier>
              <overWriteReleases>true</overWriteReleases>
              <overWriteSnapshots>true</overWriteSnapshots>
              <silent>true</silent>
            </configuration>
          </execution>
        </executions>
      </plugin>
    </plugins>
  </build>
</project>
