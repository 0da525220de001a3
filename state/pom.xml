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

  <artifactId>muster-state</artifactId>
  <description>A job's state, which survives failures, and its checkpoints.</description>

  <dependencies>
    <dependency>
      <groupId>io.muster</groupId>
      <artifactId>muster</artifactId>
      <version>${project.version}</version>
    </dependency>
    <dependency>
      <groupId>io.muster</groupId>
      <artifactId>muster-formats</artifactId>
      <version>${project.version}</version>
    </dependency>
    <dependency>
      <groupId>io.muster</groupId>
      <artifactId>muster-testing</artifactId>
      <version>${project.version}</version>
      <scope>test</scope>
    </dependency>
  </dependencies>
</project>
