package io.muster.tests.sim;

import static org.assertj.core.api.Assertions.assertThat;

import com.tngtech.archunit.core.importer.ClassFileImporter;
import com.tngtech.archunit.core.importer.ImportOption;
import io.muster.elastic.Membership;
import io.muster.tests.Fuzz;
import io.muster.transport.PeerAddress;
import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;
import io.muster.transport.wire.WireException;
import java.lang.foreign.Arena;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Comparator;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.TreeMap;
import java.util.function.IntFunction;
import java.util.stream.LongStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;

/** Every decoder of control messages, on damaged copies of real ones. */
class DecoderFuzzTest {
  private static final List<byte[]> CORPUS = corpus();

  /** Decisions leave out the addresses that their readers have. */
  private static final Membership MEMBERS =
      Membership.founding(
          LongStream.range(0, 16).mapToObj(id -> PeerAddress.inMemory(id, id)).toList());

  /** One message of each type and length that some simulated jobs send, and those they cannot. */
  private static List<byte[]> corpus() {
    Map<String, byte[]> kinds = new TreeMap<>();
    for (int seed = 0; seed < 30; seed++) {
      World world = new World(seed, 1, null);
      world.onMessage = message -> kinds.putIfAbsent(message[0] + "/" + message.length, message);
      try (Arena _ = world.arena) {
        new Scenario(world).run();
      }
    }
    PeerAddress address = PeerAddress.inMemory(1, 2);
    Encoder registration = new Encoder().putLong(0).putBoolean(false).putInt(4).putInt(3);
    address.encode(registration);
    Encoder status = new Encoder().putInt(0);
    Membership.founding(List.of(address)).encode(status);
    status
        .putBoolean(true)
        .putInt(1)
        .putString("tcp")
        .putInt(1)
        .putString("barrier()")
        .putLong(5)
        .putRanks(List.of(1))
        .putInt(0)
        .putInt(0);
    LongStream.range(0, 8).forEach(status::putLong);
    status.putLongs(List.of(3L)).putInt(1).putInt(0).putLong(9).putInt(50).putBoolean(true);
    return Stream.concat(
            Stream.of(registration.toByteArray(), status.toByteArray()), kinds.values().stream())
        .toList();
  }

  static Stream<Method> decoders() {
    return new ClassFileImporter()
            .withImportOption(new ImportOption.DoNotIncludeTests())
            .importPackages("io.muster.transport", "io.muster.elastic", "io.muster.group")
            .stream()
            .flatMap(type -> type.getMethods().stream())
            .filter(method -> method.getName().equals("decode") && method.getOwner().isRecord())
            .map(method -> method.reflect())
            .sorted(Comparator.comparing(Method::toString));
  }

  @ParameterizedTest
  @MethodSource("decoders")
  void readsOrClearlyRefusesInBoundedMemory(Method decoder) throws Exception {
    decoder.setAccessible(true);
    Random random = new Random(decoder.toString().hashCode());
    List<byte[]> valid = new ArrayList<>();
    for (int i = 0; i < CORPUS.size() && valid.size() < 200; i++) {
      byte[] message = CORPUS.get(i);
      for (int start = 0;
          start < message.length;
          start += start < 64 ? 1 : 1 + random.nextInt(16)) {
        byte[] part = Arrays.copyOfRange(message, start, message.length);
        if (accepts(decoder, part)) {
          valid.add(part);
        }
      }
    }
    assertThat(valid).as("inputs that %s accepts", decoder).isNotEmpty();

    int refused = 0;
    for (int i = 0; i < 3000; i++) {
      byte[] input = Fuzz.damage(valid.get(random.nextInt(valid.size())), random);
      long before = Fuzz.allocatedBytes();
      refused += accepts(decoder, input) ? 0 : 1;
      assertThat(Fuzz.allocatedBytes() - before)
          .as(() -> HexFormat.of().formatHex(input))
          .isLessThan(Fuzz.MAX_ALLOCATED_BYTES);
    }
    assertThat(refused).isPositive();
  }

  private static boolean accepts(Method decoder, byte[] input) throws IllegalAccessException {
    IntFunction<PeerAddress> addresses = rank -> MEMBERS.members().get(rank);
    Map<Class<?>, Object> byType =
        Map.of(
            Decoder.class,
            new Decoder(input),
            Membership.class,
            MEMBERS,
            IntFunction.class,
            addresses);
    Object[] arguments = Stream.of(decoder.getParameterTypes()).map(byType::get).toArray();
    try {
      decoder.invoke(null, arguments);
      return true;
    } catch (InvocationTargetException e) {
      if (e.getCause() instanceof WireException refusal && !refusal.getMessage().isBlank()) {
        return false;
      }
      throw new AssertionError("On " + HexFormat.of().formatHex(input), e.getCause());
    }
  }

  /** This reaches the messages that are read where they are used. */
  @Test
  void aJobRefusesTruncatedMessagesAndKeepsItsPromises() {
    long refusals = 0;
    for (int seed = 0; seed < 60; seed++) {
      World world = new World(seed, 1, null);
      world.addsTruncatedMessages = true;
      refusals += Simulator.run(world, seed).getOrDefault("messages refused", 0L);
    }
    assertThat(refusals).isGreaterThan(1000);
  }
}
