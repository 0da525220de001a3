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

  <artifactId>muster-tests</artifactId>
  <description>Tests of the whole: on threads, on real processes and in simulation.</description>

  <properties>
    <maven.install.skip>true</maven.install.skip>
  </properties>

  <dependencies>
    <dependency>
      <groupId>io.muster</groupId>
      <artifactId>muster-testing</artifactId>
      <version>${project.version}</version>
      <scope>test</scope>
    </dependency>
    <dependency>
      <groupId>io.muster</groupId>
      <artifactId>muster-launcher</artifactId>
      <version>${project.version}</version>
      <scope>test</scope>
    </dependency>
    <dependency>
      <groupId>io.muster</groupId>
      <artifactId>muster-examples</artifactId>
      <version>${project.version}</version>
      <scope>test</scope>
    </dependency>
    <dependency>
      <groupId>io.muster</groupId>
      <artifactId>muster-hazelcast</artifactId>
      <version>${project.version}</version>
      <scope>test</scope>
    </dependency>
    <dependency>
      <groupId>org.yaml</groupId>
      <artifactId>snakeyaml</artifactId>
      <version>2.6</version>
      <scope>test</scope>
    </dependency>
    <dependency>
      <groupId>com.tngtech.archunit</groupId>
      <artifactId>archunit</artifactId>
      <version>${archunit.version}</version>
      <scope>test</scope>
    </dependency>
    <dependency>
      <groupId>net.jqwik</groupId>
      <artifactId>jqwik</artifactId>
      <version>${jqwik.version}</version>
      <scope>test</scope>
    </dependency>
  </dependencies>

  <build>
    <plugins>
      <plugin>
        <artifactId>maven-surefire-plugin</artifactId>
        <configuration>
          <!-- Ranks that live for seconds only lose by the optimizing compiler. Ranks on threads keep it. -->
          <environmentVariables>
            <JDK_JAVA_OPTIONS>-ea:io.muster... -XX:TieredStopAtLevel=1 -XX:+UseSerialGC</JDK_JAVA_OPTIONS>
          </environmentVariables>
          <systemPropertyVariables>
            <muster.lib>${maven.multiModuleProjectDirectory}/launcher/target/lib</muster.lib>
            <muster.repository>${settings.localRepository}</muster.repository>
          </systemPropertyVariables>
          <argLine>${test.jvm.options} -XX:TieredStopAtLevel=4</argLine>
          <runOrder>alphabetical</runOrder>
        </configuration>
      </plugin>
      <plugin>
        <artifactId>maven-jar-plugin</artifactId>
        <configuration>
          <skipIfEmpty>true</skipIfEmpty>
        </configuration>
      </plugin>
    </plugins>
  </build>

  <profiles>
    <profile>
      <!-- Copies the jars that test classes need to run without Maven. -->
      <id>test-tools</id>
      <build>
        <plugins>
          <plugin>
            <artifactId>maven-dependency-plugin</artifactId>
            <executions>
              <execution>
                <phase>package</phase>
                <goals>
                  <goal>copy</goal>
                </goals>
                <configuration>
                  <outputDirectory>${test.tools}</outputDirectory>
                  <artifactItems>
                    <artifactItem>
                      <groupId>org.junit.platform</groupId>
                      <artifactId>junit-platform-console-standalone</artifactId>
                      <version>1.${junit.release}</version>
                    </artifactItem>
                    <artifactItem>
                      <groupId>org.assertj</groupId>
                      <artifactId>assertj-core</artifactId>
                      <version>${assertj.version}</version>
                    </artifactItem>
                  </artifactItems>
                </configuration>
              </execution>
            </executions>
          </plugin>
        </plugins>
      </build>
    </profile>
  </profiles>
</project>
