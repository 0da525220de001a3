package io.muster.tests.compatibility;

import static io.muster.tests.compatibility.Build.nameOf;
import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import java.lang.classfile.ClassModel;
import java.lang.classfile.CodeModel;
import java.lang.classfile.Instruction;
import java.lang.classfile.MethodModel;
import java.lang.classfile.Opcode;
import java.lang.classfile.constantpool.ClassEntry;
import java.lang.classfile.instruction.ConstantInstruction.LoadConstantInstruction;
import java.lang.classfile.instruction.InvokeInstruction;
import java.lang.reflect.AccessFlag;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import java.util.TreeSet;
import org.assertj.core.api.SoftAssertions;
import org.junit.jupiter.api.Test;

/** Pins the enums whose constants leave the JVM as codes: on the wire, in memory or in a file. */
class EnumCodesTest {
  private static final Path TABLE = Path.of("src/test/resources/compatibility/enum-codes.txt");

  /** The instructions with which a switch consumes an ordinal, directly or through javac's map. */
  private static final Set<Opcode> SWITCHES =
      Set.of(Opcode.TABLESWITCH, Opcode.LOOKUPSWITCH, Opcode.IALOAD);

  @Test
  void codesAreStable() throws IOException {
    Build build = Build.current();
    SoftAssertions softly = new SoftAssertions();
    readTable()
        .forEach(
            (name, constants) ->
                softly
                    .assertThat(build.find(name).map(Build::constantsOf).orElse("no such class"))
                    .as("%s, which %s pins", name, TABLE.getFileName())
                    .isEqualTo(constants));
    softly.assertAll();
  }

  @Test
  void everyEnumWithCodesIsPinned() throws IOException {
    Set<String> coded = new TreeSet<>();
    for (ClassModel type : Build.current().classes()) {
      // javac fills the maps for its switches in synthetic classes.
      if (!type.flags().has(AccessFlag.SYNTHETIC)) {
        for (MethodModel method : type.methods()) {
          method.code().ifPresent(code -> addCodedEnums(code, coded));
        }
      }
    }
    // One enum of each kind shows that the search works. The encoder's own call names no enum.
    assertThat(coded).contains("io.muster.core.ReduceOp", "io.muster.store.Codec");
    coded.remove("java.lang.Enum");
    coded.removeAll(readTable().keySet());
    assertThat(coded).as("enums to add to %s", TABLE.getFileName()).isEmpty();
  }

  /** Adds the enums that the code decodes with {@code getEnum}, or whose ordinals it takes. */
  private static void addCodedEnums(CodeModel code, Set<String> coded) {
    List<Instruction> instructions =
        code.elementStream()
            .filter(Instruction.class::isInstance)
            .map(Instruction.class::cast)
            .toList();
    for (int i = 0; i < instructions.size(); i++) {
      if (instructions.get(i) instanceof InvokeInstruction call) {
        if (call.name().equalsString("ordinal")
            && !SWITCHES.contains(instructions.get(i + 1).opcode())) {
          coded.add(nameOf(call.owner()));
        } else if (call.name().equalsString("getEnum")
            && instructions.get(i - 1) instanceof LoadConstantInstruction argument
            && argument.constantEntry() instanceof ClassEntry type) {
          coded.add(nameOf(type));
        }
      }
    }
  }

  private static Map<String, String> readTable() throws IOException {
    Map<String, String> table = new TreeMap<>();
    for (String line : Files.readAllLines(TABLE)) {
      if (!line.startsWith("#")) {
        String[] parts = line.split(" = ", 2);
        table.put(parts[0], parts[1]);
      }
    }
    return table;
  }
}
