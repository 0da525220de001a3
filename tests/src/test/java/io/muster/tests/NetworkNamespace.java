package io.muster.tests;

import java.io.IOException;
import java.util.List;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/**
 * A network of its own with only loopback, in which connections can be reset without harm to
 * others.
 */
public final class NetworkNamespace implements AutoCloseable {
  private static final Pattern CONNECTION =
      Pattern.compile(":(\\d+)\\s+\\S+:(\\d+)\\s*\\n(?:.*bytes_sent:(\\d+))?");

  /** One end of a TCP connection. */
  public record Socket(int port, int peerPort, long bytesSent) {}

  /** The shell that keeps the namespace. It ends when its input does. */
  private final Process keeper;

  public NetworkNamespace() throws IOException {
    keeper =
        new ProcessBuilder("unshare", "--net", "sh", "-ec", "ip link set lo up; echo; read _")
            .redirectErrorStream(true)
            .start();
    String answer = keeper.inputReader().readLine();
    if (!"".equals(answer)) {
      throw new IOException("Cannot make a network namespace: " + answer);
    }
  }

  /** Returns whether this process can make one. That takes root and iproute2. */
  public static boolean isPossible() throws IOException, InterruptedException {
    return new ProcessBuilder("sh", "-c", "command -v ip && command -v ss && unshare --net true")
            .start()
            .waitFor()
        == 0;
  }

  /** Returns a command that runs another inside, with the same process id. */
  public List<String> inside(List<String> command) {
    return Stream.concat(Stream.of("nsenter", "-t", "" + keeper.pid(), "-n"), command.stream())
        .toList();
  }

  /** Runs a script inside, and returns its output. */
  public String sh(String script) throws IOException, InterruptedException {
    Process shell =
        new ProcessBuilder(inside(List.of("sh", "-ec", script))).redirectErrorStream(true).start();
    String output = shell.inputReader().readAllAsString();
    if (shell.waitFor() != 0) {
      throw new IOException(script + " failed: " + output);
    }
    return output;
  }

  /** Returns both ends of every connection. */
  public List<Socket> sockets() throws IOException, InterruptedException {
    return CONNECTION
        .matcher(sh("ss -Htin state established"))
        .results()
        .map(
            found ->
                new Socket(
                    Integer.parseInt(found.group(1)),
                    Integer.parseInt(found.group(2)),
                    found.group(3) == null ? 0 : Long.parseLong(found.group(3))))
        .toList();
  }

  /** Resets every connection, and returns how many there were. */
  public int resetAll() throws IOException, InterruptedException {
    return reset("");
  }

  /** Resets the connections of these sockets, and returns how many were still open. */
  public int reset(List<Socket> sockets) throws IOException, InterruptedException {
    return sockets.isEmpty()
        ? 0
        : reset(
            sockets.stream()
                .map(
                    socket ->
                        "'( sport = :%d and dport = :%d )'".formatted(socket.port, socket.peerPort))
                .collect(Collectors.joining(" or ")));
  }

  private int reset(String filter) throws IOException, InterruptedException {
    return (int)
        sh("ss -HtnK state established " + filter)
            .lines()
            .filter(line -> line.contains("127.0.0.1"))
            .count();
  }

  @Override
  public void close() {
    keeper.destroyForcibly();
  }
}
