package io.muster.core.reduce;

import static org.assertj.core.api.Assertions.assertThat;

import io.muster.core.DType;
import io.muster.core.ReduceOp;
import io.muster.core.memory.Span;
import java.io.IOException;
import java.io.OutputStream;
import java.io.UncheckedIOException;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;

/** The library that the build has cross-compiled for aarch64, in a process under qemu-user. */
final class EmulatedKernels implements Kernels, AutoCloseable {
  private static final Path COMPILER = Path.of("/usr/bin/aarch64-linux-gnu-gcc");
  private static final Path QEMU = Path.of("/usr/bin/qemu-aarch64-static");
  private static final Path LIBRARY =
      Path.of("target/classes/io/muster/core/reduce/kernels-aarch64.so").toAbsolutePath();

  private final Process server;

  EmulatedKernels(Path folder) throws IOException, InterruptedException {
    String program = folder.resolve("kernel_server").toString();
    Process compiler =
        new ProcessBuilder(
                COMPILER.toString(),
                "-Wall",
                "-Werror",
                "src/test/c/kernel_server.c",
                LIBRARY.toString(),
                "-o",
                program)
            .redirectErrorStream(true)
            .start();
    String messages = compiler.inputReader().readAllAsString();
    assertThat(compiler.waitFor()).as(messages).isZero();
    server = new ProcessBuilder(QEMU.toString(), "-L", "/usr/aarch64-linux-gnu", program).start();
  }

  static boolean isInstalled() {
    return Files.exists(COMPILER) && Files.exists(QEMU);
  }

  @Override
  public void reduce(
      DType operandDtype,
      DType outputDtype,
      ReduceOp op,
      int divisor,
      Span[] operands,
      int input,
      Destination destination) {
    int bytes = destination.output.length();
    long[] header = {
      operands[0].length(),
      bytes,
      operandDtype.ordinal(),
      outputDtype.ordinal(),
      op.ordinal(),
      divisor,
      destination.undo.length(),
      destination.mirror.length(),
      destination.streaming ? 1 : 0,
      operands.length,
      input
    };
    try {
      OutputStream request = server.getOutputStream();
      request.write(MemorySegment.ofArray(header).toArray(ValueLayout.JAVA_BYTE));
      for (Span operand : operands) {
        request.write(operand.toByteArray());
      }
      request.write(destination.output.toByteArray());
      request.flush();
      for (Span result : List.of(destination.output, destination.undo, destination.mirror)) {
        result.copyFrom(MemorySegment.ofArray(server.getInputStream().readNBytes(bytes)), 0);
      }
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  @Override
  public void close() {
    server.destroy();
  }
}
