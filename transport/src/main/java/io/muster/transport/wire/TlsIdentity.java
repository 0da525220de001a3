package io.muster.transport.wire;

import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.security.GeneralSecurityException;
import java.security.KeyPair;
import java.security.KeyPairGenerator;
import java.security.KeyStore;
import java.security.SecureRandom;
import java.security.Signature;
import java.security.cert.Certificate;
import java.security.cert.CertificateException;
import java.security.cert.CertificateFactory;
import java.security.cert.X509Certificate;
import java.security.spec.NamedParameterSpec;
import java.util.HexFormat;
import java.util.stream.Stream;
import javax.net.ssl.KeyManagerFactory;
import javax.net.ssl.SSLContext;
import javax.net.ssl.SSLEngine;
import javax.net.ssl.TrustManager;
import javax.net.ssl.X509TrustManager;
import javax.security.auth.x500.X500Principal;

/**
 * The TLS identity of all the processes that share a secret. The secret determines an Ed25519 key,
 * and so a self-signed certificate. Both ends of a connection present it, and accept no other.
 */
final class TlsIdentity {
  // The tags of ASN.1, and the constant parts of a certificate in its encoding DER.
  private static final int BIT_STRING = 0x03;
  private static final int UTC_TIME = 0x17;
  private static final int SEQUENCE = 0x30;
  private static final byte[] SERIAL_NUMBER_1 = HexFormat.of().parseHex("020101");
  private static final byte[] ED25519 = HexFormat.of().parseHex("300506032b6570");

  private final SSLContext context;

  /** Creates the identity whose private key is these 32 bytes. */
  TlsIdentity(byte[] privateKey) {
    try {
      KeyPair keys = keyPairOf(privateKey);
      Certificate certificate = selfSigned(keys);
      char[] noPassword = {};
      KeyStore store = KeyStore.getInstance("JKS");
      store.load(null, null);
      store.setKeyEntry("muster", keys.getPrivate(), noPassword, new Certificate[] {certificate});
      KeyManagerFactory managers = KeyManagerFactory.getInstance("SunX509");
      managers.init(store, noPassword);
      context = SSLContext.getInstance("TLSv1.3");
      context.init(managers.getKeyManagers(), new TrustManager[] {new Pinned(certificate)}, null);
    } catch (GeneralSecurityException | IOException e) {
      throw new IllegalStateException("MUSTER_ENCRYPT needs a JDK with TLS 1.3 and Ed25519.", e);
    }
  }

  SSLEngine newEngine(boolean dialled) {
    SSLEngine engine = context.createSSLEngine();
    engine.setUseClientMode(dialled);
    engine.setNeedClientAuth(!dialled);
    engine.setEnabledProtocols(new String[] {"TLSv1.3"});
    engine.setEnabledCipherSuites(new String[] {"TLS_AES_128_GCM_SHA256"});
    return engine;
  }

  /** The JDK works out a public key only as it generates a pair, from what it takes for random. */
  private static KeyPair keyPairOf(byte[] privateKey) throws GeneralSecurityException {
    KeyPairGenerator generator = KeyPairGenerator.getInstance("Ed25519");
    generator.initialize(
        NamedParameterSpec.ED25519,
        new SecureRandom() {
          @Override
          public void nextBytes(byte[] bytes) {
            System.arraycopy(privateKey, 0, bytes, 0, bytes.length);
          }
        });
    return generator.generateKeyPair();
  }

  /** Returns a certificate of X.509's version 1, for which the JDK has no builder. */
  private static Certificate selfSigned(KeyPair keys) throws GeneralSecurityException {
    byte[] name = new X500Principal("CN=muster").getEncoded();
    byte[] validity = der(SEQUENCE, time("000101000000Z"), time("491231235959Z"));
    byte[] body =
        der(
            SEQUENCE,
            SERIAL_NUMBER_1,
            ED25519,
            name,
            validity,
            name,
            keys.getPublic().getEncoded());
    Signature signature = Signature.getInstance("Ed25519");
    signature.initSign(keys.getPrivate());
    signature.update(body);
    byte[] whole = der(SEQUENCE, body, ED25519, der(BIT_STRING, new byte[1], signature.sign()));
    return CertificateFactory.getInstance("X.509")
        .generateCertificate(new ByteArrayInputStream(whole));
  }

  private static byte[] time(String text) {
    return der(UTC_TIME, text.getBytes(StandardCharsets.US_ASCII));
  }

  /** Encodes a value of up to 255 bytes. */
  private static byte[] der(int tag, byte[]... parts) {
    int length = Stream.of(parts).mapToInt(part -> part.length).sum();
    ByteArrayOutputStream out = new ByteArrayOutputStream();
    out.write(tag);
    if (length > 127) {
      out.write(0x81); // One byte of length follows.
    }
    out.write(length);
    Stream.of(parts).forEach(out::writeBytes);
    return out.toByteArray();
  }

  /** Trusts one certificate, whatever the date. TLS has checked that the peer has its key. */
  private record Pinned(Certificate own) implements X509TrustManager {
    @Override
    public void checkClientTrusted(X509Certificate[] chain, String authType)
        throws CertificateException {
      if (!chain[0].equals(own)) {
        throw new CertificateException("it does not have this process's secret");
      }
    }

    @Override
    public void checkServerTrusted(X509Certificate[] chain, String authType)
        throws CertificateException {
      checkClientTrusted(chain, authType);
    }

    @Override
    public X509Certificate[] getAcceptedIssuers() {
      return new X509Certificate[0];
    }
  }
}
