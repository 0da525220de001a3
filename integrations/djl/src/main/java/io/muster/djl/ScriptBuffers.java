package io.muster.djl;

import ai.djl.nn.Block;
import java.io.ByteArrayOutputStream;
import java.io.DataOutputStream;
import java.io.IOException;
import java.io.OutputStream;
import java.io.UncheckedIOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Set;
import java.util.TreeSet;
import java.util.function.Supplier;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import java.util.zip.ZipEntry;
import java.util.zip.ZipFile;

/**
 * Finds out whether training changes buffers of a TorchScript module, which DJL can neither read
 * nor write. It saves the module before and after a forward pass, and compares the archives.
 * Constant buffers, such as masks, do no harm.
 *
 * <p>DJL loads a module in inference mode, but takes it to be in training mode. It switches only
 * when training follows an evaluation. So two passes are watched: the first, and the first that
 * makes that switch.
 */
final class ScriptBuffers {
  /** The checksums of an archive's tensors, and the buffers that its code declares. */
  private record Contents(List<Long> checksums, Set<String> buffers) {}

  private static final Pattern DECLARATION =
      Pattern.compile("class (\\w+)\\(Module\\):\\s+__parameters__ = .*\\s+__buffers__ = \\[(.+)]");
  private static final Pattern NAME = Pattern.compile("\"(.+?)\"");

  /** DJL writes a version and a length before the archive. */
  private static final int HEADER_BYTES = 1 + Long.BYTES;

  private final List<Block> modules;

  /** The mode that DJL takes each module to be in. */
  private final List<PrivateField<Boolean>> isTraining;

  private final Set<String> changing = new TreeSet<>();
  private boolean hasWatched;
  private boolean hasWatchedSwitch;

  ScriptBuffers(Block root) {
    modules = modulesIn(root).toList();
    isTraining =
        modules.stream()
            .map(each -> PrivateField.<Boolean>of(each, each.getClass(), "isTrain"))
            .toList();
  }

  private static Stream<Block> modulesIn(Block block) {
    return block.getClass().getName().equals("ai.djl.pytorch.engine.PtSymbolBlock")
        ? Stream.of(block)
        : block.getChildren().values().stream().flatMap(ScriptBuffers::modulesIn);
  }

  <T> T watch(Supplier<T> forward) {
    boolean switches = !hasWatchedSwitch && isTraining.stream().anyMatch(mode -> !mode.get());
    if (hasWatched && !switches) {
      return forward.get();
    }
    List<Contents> before = modules.stream().map(ScriptBuffers::contentsOf).toList();
    T result = forward.get();
    hasWatched = true;
    hasWatchedSwitch |= switches;
    for (int i = 0; i < modules.size(); i++) {
      if (!before.get(i).buffers.isEmpty() && !before.get(i).equals(contentsOf(modules.get(i)))) {
        changing.addAll(before.get(i).buffers);
      }
    }
    return result;
  }

  /** Throws if some buffer has been seen to change. */
  void refuse(String consequence) {
    if (!changing.isEmpty()) {
      throw new IllegalStateException(
          "Training changes buffers of this TorchScript model, whose buffers are %s. DJL cannot reach them, so %s. Use a layer without running statistics, such as GroupNorm, or build the model from DJL's blocks."
              .formatted(changing, consequence));
    }
  }

  private static Contents contentsOf(Block module) {
    try {
      Path file = Files.createTempFile("muster-module", ".zip");
      try {
        ByteArrayOutputStream saved = new ByteArrayOutputStream();
        module.saveParameters(new DataOutputStream(saved));
        try (OutputStream out = Files.newOutputStream(file)) {
          out.write(saved.toByteArray(), HEADER_BYTES, saved.size() - HEADER_BYTES);
        }
        return read(file);
      } finally {
        Files.delete(file);
      }
    } catch (IOException e) {
      throw new UncheckedIOException(
          "Cannot look for buffers in the TorchScript model: " + e.getMessage(), e);
    }
  }

  private static Contents read(Path file) throws IOException {
    Contents contents = new Contents(new ArrayList<>(), new TreeSet<>());
    try (ZipFile archive = new ZipFile(file.toFile())) {
      for (ZipEntry entry : Collections.list(archive.entries())) {
        if (entry.getName().matches("[^/]*/data/\\d+")) {
          contents.checksums.add(entry.getCrc());
        } else if (entry.getName().endsWith(".py")) {
          Matcher declared =
              DECLARATION.matcher(
                  new String(archive.getInputStream(entry).readAllBytes(), StandardCharsets.UTF_8));
          while (declared.find()) {
            NAME.matcher(declared.group(2))
                .results()
                .forEach(name -> contents.buffers.add(declared.group(1) + "." + name.group(1)));
          }
        }
      }
    }
    return contents;
  }
}
