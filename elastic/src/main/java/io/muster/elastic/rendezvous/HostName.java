package io.muster.elastic.rendezvous;

import java.net.InetAddress;
import java.net.UnknownHostException;
import java.util.List;
import java.util.concurrent.TimeUnit;

/**
 * A host's name, whose address may come late or change, as a pod's does.
 *
 * <p>The JVM remembers an address for 30 s and a failure for 10 s, and only a setting of the whole
 * process changes that. But its cache tells upper case from lower, which DNS does not. So after the
 * first second, each second's look-up spells the name in another mix of cases.
 */
final class HostName {
  private final String name;
  private final long createdNs = System.nanoTime();

  HostName(String name) {
    this.name = name;
  }

  List<InetAddress> lookUp() throws UnknownHostException {
    String spelling = spell(name, TimeUnit.NANOSECONDS.toSeconds(System.nanoTime() - createdNs));
    try {
      return List.of(InetAddress.getAllByName(spelling));
    } catch (UnknownHostException e) {
      return List.of(InetAddress.getAllByName(name)); // Some resolvers of hosts files do mind case.
    }
  }

  /**
   * Changes the case of each letter whose bit is set in a number. An IPv6 literal stays as it is.
   */
  static String spell(String name, long number) {
    char[] letters = name.toCharArray();
    long bits = name.contains(":") ? 0 : number;
    for (int i = 0; i < letters.length && bits != 0; i++) {
      if (Character.isLetter(letters[i])) {
        letters[i] = (bits & 1) == 0 ? letters[i] : (char) (letters[i] ^ 'a' ^ 'A');
        bits >>>= 1;
      }
    }
    return new String(letters);
  }
}
