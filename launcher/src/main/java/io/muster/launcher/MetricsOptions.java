package io.muster.launcher;

import io.muster.group.telemetry.StatusClient;
import io.muster.transport.Addresses;
import io.muster.transport.wire.Secret;
import io.prometheus.metrics.exporter.httpserver.HTTPServer;
import io.prometheus.metrics.model.registry.PrometheusRegistry;
import java.io.Closeable;
import java.io.IOException;
import java.net.InetAddress;
import java.net.URI;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Option;

/** The options that have the launcher serve its job's metrics to Prometheus. */
final class MetricsOptions {
  @Option(
      names = "--metrics-port",
      paramLabel = "PORT",
      description = "Serve all ranks' metrics to Prometheus on this port, at /metrics.")
  @Nullable Integer port;

  @Option(
      names = "--metrics-address",
      paramLabel = "ADDRESS",
      description =
          "Where to serve them: an address, an interface, a subnet, or 0.0.0.0 for all. The default"
              + " is loopback.")
  @Nullable String address;

  /** Starts to serve, if the options ask for that. */
  Closeable serve(URI rendezvous, Secret secret) throws IOException {
    if (port == null) {
      return () -> {};
    }
    try {
      PrometheusRegistry registry = new PrometheusRegistry();
      registry.register(
          new JobMetrics(() -> StatusClient.ask(rendezvous, secret, StatusCommand.TIMEOUT)));
      return HTTPServer.builder()
          .inetAddress(
              address == null ? InetAddress.getLoopbackAddress() : Addresses.named(address))
          .port(port)
          .registry(registry)
          .buildAndStart();
    } catch (IOException | IllegalArgumentException e) {
      throw new IOException(
          "Cannot serve metrics on port %d (%s). Check --metrics-port and --metrics-address."
              .formatted(port, e.getMessage()),
          e);
    }
  }
}
