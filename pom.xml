<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0"
         xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"
         xsi:schemaLocation="http://maven.apache.org/POM/4.0.0 https://maven.apache.org/xsd/maven-4.0.0.xsd">
  <modelVersion>4.0.0</modelVersion>

  <groupId>io.muster</groupId>
  <artifactId>muster-parent</artifactId>
  <version>0.1.0-SNAPSHOT</version>
  <packaging>pom</packaging>
  <description>Collectives and point-to-point messages between JVM processes.</description>

  <licenses>
    <license>
      <name>Apache-2.0</name>
      <url>https://www.apache.org/licenses/LICENSE-2.0</url>
    </license>
  </licenses>

  <!-- Each module knows only those above it. -->
  <modules>
    <module>core</module>
    <module>transport</module>
    <module>p2p</module>
    <module>collectives</module>
    <module>elastic</module>
    <module>group</module>
    <module>gpu</module>
    <module>spawn</module>
    <module>integrations/testing</module>
    <module>integrations/hazelcast</module>
    <module>launcher</module>
    <module>examples</module>
    <module>integrations/spark</module>
    <module>integrations/djl</module>
    <module>examples/djl</module>
    <module>tests</module>
  </modules>

  <properties>
    <project.build.sourceEncoding>UTF-8</project.build.sourceEncoding>
    <maven.compiler.release>25</maven.compiler.release>
    <aeron.version>1.49.3</aeron.version>
    <archunit.version>1.5.1</archunit.version>
    <assertj.version>3.27.7</assertj.version>
    <!-- JUnit is 5.x.y, and its platform 1.x.y. -->
    <junit.release>14.5</junit.release>
    <jcuda.version>12.6.0</jcuda.version>
    <jqwik.version>1.9.3</jqwik.version>
    <netty.version>4.2.21.Final</netty.version>
    <djl.version>0.36.0</djl.version>
    <pytorch.version>2.7.1</pytorch.version>
    <slf4j.version>2.0.17</slf4j.version>
    <gson.version>2.15.0</gson.version>
    <hazelcast.version>5.7.0</hazelcast.version>
    <spark.version>4.3.0</spark.version>
    <picocli.version>4.7.7</picocli.version>
    <test.jvm.options>--add-opens=java.base/jdk.internal.misc=ALL-UNNAMED --add-modules=jdk.incubator.vector --enable-native-access=ALL-UNNAMED</test.jvm.options>
    <excludedGroups>slow</excludedGroups>
  </properties>

  <dependencyManagement>
    <dependencies>
      <dependency>
        <groupId>org.junit</groupId>
        <artifactId>junit-bom</artifactId>
        <version>5.${junit.release}</version>
        <type>pom</type>
        <scope>import</scope>
      </dependency>
    </dependencies>
  </dependencyManagement>

  <dependencies>
    <dependency>
      <groupId>org.jspecify</groupId>
      <artifactId>jspecify</artifactId>
      <version>1.0.0</version>
    </dependency>
    <dependency>
      <groupId>org.junit.jupiter</groupId>
      <artifactId>junit-jupiter</artifactId>
      <scope>test</scope>
    </dependency>
    <dependency>
      <groupId>org.assertj</groupId>
      <artifactId>assertj-core</artifactId>
      <version>${assertj.version}</version>
      <scope>test</scope>
    </dependency>
  </dependencies>

  <build>
    <pluginManagement>
      <plugins>
        <plugin>
          <artifactId>maven-clean-plugin</artifactId>
          <version>3.4.1</version>
        </plugin>
        <plugin>
          <artifactId>maven-dependency-plugin</artifactId>
          <version>3.8.1</version>
        </plugin>
        <plugin>
          <artifactId>maven-install-plugin</artifactId>
          <version>3.1.4</version>
        </plugin>
        <plugin>
          <artifactId>maven-jar-plugin</artifactId>
          <version>3.4.2</version>
        </plugin>
        <plugin>
          <artifactId>maven-resources-plugin</artifactId>
          <version>3.3.1</version>
        </plugin>
      </plugins>
    </pluginManagement>
    <plugins>
      <plugin>
        <artifactId>maven-enforcer-plugin</artifactId>
        <version>3.5.0</version>
        <executions>
          <execution>
            <goals>
              <goal>enforce</goal>
            </goals>
            <configuration>
              <rules>
                <requireJavaVersion>
                  <version>[25,)</version>
                  <message>Muster needs Java 25. Set JAVA_HOME, or use bin/mvn, which finds one.</message>
                </requireJavaVersion>
              </rules>
            </configuration>
          </execution>
        </executions>
      </plugin>
      <plugin>
        <artifactId>maven-compiler-plugin</artifactId>
        <version>3.14.1</version>
        <configuration>
          <compilerArgs>
            <arg>-Xlint:all,-incubating,-processing,-serial,-try,-classfile</arg>
            <arg>-Xpkginfo:always</arg>
          </compilerArgs>
        </configuration>
      </plugin>
      <plugin>
        <artifactId>maven-surefire-plugin</artifactId>
        <version>3.5.4</version>
        <configuration>
          <argLine>${test.jvm.options}</argLine>
          <!-- Tests start ranks with their own class path. -->
          <useManifestOnlyJar>false</useManifestOnlyJar>
          <failIfNoSpecifiedTests>false</failIfNoSpecifiedTests>
          <!-- DJL would call a cloud's metadata address, and download. Ranks inherit these. -->
          <environmentVariables>
            <OPT_OUT_TRACKING>true</OPT_OUT_TRACKING>
            <DJL_OFFLINE>true</DJL_OFFLINE>
            <OMP_NUM_THREADS>1</OMP_NUM_THREADS>
          </environmentVariables>
          <systemPropertyVariables>
            <muster.checkout>${maven.multiModuleProjectDirectory}</muster.checkout>
            <junit.jupiter.execution.timeout.default>5m</junit.jupiter.execution.timeout.default>
            <junit.jupiter.execution.timeout.thread.mode.default>separate_thread</junit.jupiter.execution.timeout.thread.mode.default>
            <junit.jupiter.execution.timeout.threaddump.enabled>true</junit.jupiter.execution.timeout.threaddump.enabled>
          </systemPropertyVariables>
        </configuration>
      </plugin>
    </plugins>
  </build>

  <profiles>
    <profile>
      <!-- Adds the tests that CI has no time or memory for. -->
      <id>slow</id>
      <properties>
        <excludedGroups>none</excludedGroups>
      </properties>
    </profile>
    <profile>
      <!-- Formatter and linters. On unless -Dquick is given. -->
      <id>checks</id>
      <activation>
        <property>
          <name>!quick</name>
        </property>
      </activation>
      <properties>
        <maven.compiler.failOnWarning>true</maven.compiler.failOnWarning>
      </properties>
      <build>
        <plugins>
          <plugin>
            <groupId>com.diffplug.spotless</groupId>
            <artifactId>spotless-maven-plugin</artifactId>
            <version>3.5.0</version>
            <configuration>
              <java>
                <googleJavaFormat>
                  <version>1.34.1</version>
                </googleJavaFormat>
              </java>
            </configuration>
            <executions>
              <execution>
                <phase>validate</phase>
                <goals>
                  <goal>check</goal>
                </goals>
              </execution>
            </executions>
          </plugin>
          <plugin>
            <artifactId>maven-compiler-plugin</artifactId>
            <configuration>
              <compilerArgs combine.children="append">
                <arg>-XDcompilePolicy=simple</arg>
                <arg>--should-stop=ifError=FLOW</arg>
                <!-- Enum ordinals are wire codes here, and a test pins them. -->
                <arg>-Xplugin:ErrorProne -Xep:EnumOrdinal:OFF -Xep:NullAway:ERROR -XepOpt:NullAway:AnnotatedPackages=io.muster -XepOpt:NullAway:JSpecifyMode=true -XepOpt:NullAway:ExcludedFieldAnnotations=picocli.CommandLine.Option,picocli.CommandLine.Parameters,picocli.CommandLine.Mixin,picocli.CommandLine.Spec</arg>
              </compilerArgs>
              <annotationProcessorPaths>
                <path>
                  <groupId>com.google.errorprone</groupId>
                  <artifactId>error_prone_core</artifactId>
                  <version>2.48.0</version>
                </path>
                <path>
                  <groupId>com.uber.nullaway</groupId>
                  <artifactId>nullaway</artifactId>
                  <version>0.13.4</version>
                </path>
              </annotationProcessorPaths>
            </configuration>
            <executions>
              <execution>
                <id>default-testCompile</id>
                <configuration>
                  <compilerArgs combine.self="override">
                    <arg>-Xlint:all,-processing,-serial,-try,-classfile</arg>
                    <arg>-XDcompilePolicy=simple</arg>
                    <arg>--should-stop=ifError=FLOW</arg>
                    <arg>-Xplugin:ErrorProne -Xep:EnumOrdinal:OFF -Xep:NullAway:OFF -XepOpt:NullAway:AnnotatedPackages=io.muster</arg>
                  </compilerArgs>
                </configuration>
              </execution>
            </executions>
          </plugin>
        </plugins>
      </build>
    </profile>
  </profiles>
</project>
