package io.muster.tests.compatibility;

import static io.muster.tests.compatibility.Build.nameOf;

import io.muster.launcher.Muster;
import java.lang.classfile.Attributes;
import java.lang.classfile.ClassModel;
import java.lang.classfile.FieldModel;
import java.lang.classfile.MethodModel;
import java.lang.classfile.attribute.InnerClassInfo;
import java.lang.classfile.constantpool.PoolEntry;
import java.lang.classfile.constantpool.StringEntry;
import java.lang.reflect.AccessFlag;
import java.lang.reflect.Modifier;
import java.util.Comparator;
import java.util.HashSet;
import java.util.LinkedHashSet;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.TreeMap;
import java.util.stream.Stream;
import picocli.CommandLine;

/**
 * What a build offers to users, as a map from signatures to their details:
 *
 * <pre>
 *   type io.muster.T                  modifiers, with "extensible" if users can extend or implement it
 *   supertype io.muster.T S
 *   constants io.muster.T             an enum's constants, in order
 *   method io.muster.T#m(I)V          modifiers
 *   field io.muster.T#f:I             modifiers
 *   value io.muster.T#f:I             the value of a compile-time constant
 *   artifact group:id
 *   variable MUSTER_NAME              a string in the code, which does not prove that it is read
 *   command muster run
 *   option muster run --flag
 * </pre>
 *
 * <p>A type's members include those that it inherits, so that a member may move to a supertype.
 */
final class Api {
  /** The packages that docs/programming.md calls public. Their subpackages are internal. */
  private static final String PUBLIC_TYPE =
      "io\\.muster(\\.(core|djl|gpu|hazelcast|micrometer|spark|state|store|testing))?\\.[^.]+";

  private static final int VISIBLE = Modifier.PUBLIC | Modifier.PROTECTED;
  private static final int LINKED = VISIBLE | Modifier.STATIC | Modifier.FINAL | Modifier.ABSTRACT;

  private final Build build;
  private final Map<String, String> entries = new TreeMap<>();
  private final Set<String> providedByJdk = new HashSet<>();

  /** The commands and options are those of the launcher on the class path. */
  Api(Build build) {
    this.build = build;
    build.artifacts().forEach(artifact -> entries.put("artifact " + artifact, ""));
    addCommand(new CommandLine(Muster.class));
    for (ClassModel type : build.classes()) {
      addVariables(type);
      if (isPublicApi(type)) {
        addType(type);
      }
    }
  }

  Map<String, String> entries() {
    return entries;
  }

  /** Returns whether a member is inherited from the JDK, and not left to users to implement. */
  boolean isProvidedByJdk(String signature) {
    return providedByJdk.contains(signature);
  }

  private void addCommand(CommandLine command) {
    String name = command.getCommandSpec().qualifiedName();
    entries.put("command " + name, "");
    for (String option : command.getCommandSpec().optionsMap().keySet()) {
      entries.put("option " + name + " " + option, "");
    }
    command.getSubcommands().values().forEach(this::addCommand);
  }

  private void addVariables(ClassModel type) {
    for (PoolEntry entry : type.constantPool()) {
      if (entry instanceof StringEntry text && text.stringValue().matches("MUSTER_[A-Z0-9_]+")) {
        entries.put("variable " + text.stringValue(), "");
      }
    }
  }

  private void addType(ClassModel type) {
    String name = nameOf(type.thisClass());
    String modifiers = Modifier.toString(flagsOf(type) & (LINKED | Modifier.INTERFACE));
    entries.put("type " + name, modifiers + (isExtensible(type) ? " extensible" : ""));
    if (type.flags().has(AccessFlag.ENUM)) {
      entries.put("constants " + name, Build.constantsOf(type));
    }
    for (String supertype : supertypesOf(name)) {
      // A supertype that cannot be found belongs to a library, such as DJL.
      if (!supertype.equals("java.lang.Object")
          && build.find(supertype).map(this::isNameable).orElse(true)) {
        entries.put("supertype " + name + " " + supertype, "");
      }
    }
    addMembers(name, type);
    // The first declaration wins: classes before interfaces, and subtypes before their supertypes.
    supertypesOf(name).stream()
        .sorted(Comparator.comparingInt(supertype -> -supertypesOf(supertype).size()))
        .flatMap(supertype -> build.find(supertype).stream())
        .sorted(Comparator.comparing(Api::isInterface))
        .forEachOrdered(supertype -> addMembers(name, supertype));
  }

  private void addMembers(String owner, ClassModel declarer) {
    boolean inherited = !nameOf(declarer.thisClass()).equals(owner);
    for (MethodModel method : declarer.methods()) {
      boolean heritable =
          !isConstructor(method)
              && !(isInterface(declarer) && method.flags().has(AccessFlag.STATIC));
      if (heritable || !inherited) {
        String signature = "method " + owner + "#" + method.methodName() + method.methodType();
        addMember(signature, method.flags().flagsMask(), declarer);
      }
    }
    for (FieldModel field : declarer.fields()) {
      String name = owner + "#" + field.fieldName() + ":" + field.fieldType();
      if (addMember("field " + name, field.flags().flagsMask(), declarer) && isOurs(declarer)) {
        field
            .findAttribute(Attributes.constantValue())
            .map(value -> value.constant().constantValue().toString().replace("\n", "\\n"))
            .ifPresent(value -> entries.put("value " + name, value));
      }
    }
  }

  private boolean addMember(String signature, int flags, ClassModel declarer) {
    if ((flags & VISIBLE) == 0 || entries.containsKey(signature)) {
      return false;
    }
    entries.put(signature, Modifier.toString(flags & LINKED));
    if (!isOurs(declarer) && !Modifier.isAbstract(flags)) {
      providedByJdk.add(signature);
    }
    return true;
  }

  private Set<String> supertypesOf(String name) {
    Set<String> all = new LinkedHashSet<>();
    build.find(name).stream()
        .flatMap(type -> Stream.concat(type.superclass().stream(), type.interfaces().stream()))
        .map(Build::nameOf)
        .forEachOrdered(
            direct -> {
              all.add(direct);
              all.addAll(supertypesOf(direct));
            });
    return all;
  }

  private boolean isNameable(ClassModel type) {
    return isOurs(type) ? isPublicApi(type) : type.flags().has(AccessFlag.PUBLIC);
  }

  private boolean isPublicApi(ClassModel type) {
    return nameOf(type.thisClass()).matches(PUBLIC_TYPE)
        && (flagsOf(type) & VISIBLE) != 0
        && nestingOf(type)
            .flatMap(InnerClassInfo::outerClass)
            .flatMap(outer -> build.find(nameOf(outer)))
            .map(this::isPublicApi)
            .orElse(true);
  }

  private static boolean isExtensible(ClassModel type) {
    return !type.flags().has(AccessFlag.FINAL)
        && type.findAttribute(Attributes.permittedSubclasses()).isEmpty()
        && (isInterface(type)
            || type.methods().stream()
                .anyMatch(
                    method ->
                        isConstructor(method) && (method.flags().flagsMask() & VISIBLE) != 0));
  }

  /** Returns the modifiers of the source, which a nested type keeps in an attribute. */
  private static int flagsOf(ClassModel type) {
    return nestingOf(type).map(InnerClassInfo::flagsMask).orElse(type.flags().flagsMask());
  }

  private static Optional<InnerClassInfo> nestingOf(ClassModel type) {
    return type.findAttribute(Attributes.innerClasses()).stream()
        .flatMap(attribute -> attribute.classes().stream())
        .filter(nested -> nested.innerClass().equals(type.thisClass()))
        .findFirst();
  }

  private static boolean isOurs(ClassModel type) {
    return nameOf(type.thisClass()).startsWith("io.muster.");
  }

  private static boolean isInterface(ClassModel type) {
    return type.flags().has(AccessFlag.INTERFACE);
  }

  private static boolean isConstructor(MethodModel method) {
    return method.methodName().equalsString("<init>");
  }
}
