import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.IOException;
import java.net.URLEncoder;
import java.nio.file.*;
import java.security.*;
import java.time.*;
import java.time.format.DateTimeFormatter;
import java.util.*;
import java.util.stream.Collectors;
import javax.crypto.Mac;
import javax.crypto.spec.SecretKeySpec;
import javax.security.auth.Subject;
import javax.security.auth.callback.*;
import javax.security.auth.spi.LoginModule;
import javax.security.sasl.*;
import org.apache.kafka.common.errors.SaslAuthenticationException;
import org.apache.kafka.common.security.oauthbearer.*;

/** What managed services add to a broker. The property logins.folder names the folder that is shared with the tests. */
public class ManagedLogins {
    static final Path FOLDER = Path.of(System.getProperty("logins.folder"));

    /** Kafka's own check of a signed token, and a demand for the extensions that Confluent Cloud takes. */
    public static class OAuth extends OAuthBearerValidatorCallbackHandler {
        @Override
        public void handle(Callback[] callbacks) throws IOException, UnsupportedCallbackException {
            super.handle(callbacks);
            if (callbacks[0] instanceof OAuthBearerExtensionsValidatorCallback check
                    && !check.inputExtensions().map().equals(Map.of("logicalCluster", "lkc-1", "identityPoolId", "pool-1")))
                check.error("logicalCluster", "no such cluster or pool");
        }
    }

    /** Registers the mechanism AWS_MSK_IAM. */
    public static class Iam implements LoginModule, SaslServerFactory {
        static {
            Security.addProvider(new Provider("IAM", "1", "AWS_MSK_IAM") {{
                put("SaslServerFactory.AWS_MSK_IAM", Iam.class.getName());
            }});
        }

        public void initialize(Subject subject, CallbackHandler handler, Map<String, ?> state, Map<String, ?> options) {}
        public boolean login() { return true; }
        public boolean commit() { return true; }
        public boolean abort() { return false; }
        public boolean logout() { return true; }
        public String[] getMechanismNames(Map<String, ?> properties) { return new String[] {"AWS_MSK_IAM"}; }

        public SaslServer createSaslServer(String name, String protocol, String host, Map<String, ?> properties, CallbackHandler handler) {
            return new SignatureCheck();
        }
    }

    /** Signature Version 4, as the README of aws-msk-iam-auth lays it out. The file keys/KEY_ID has the secret and any token. */
    static class SignatureCheck implements SaslServer {
        private boolean complete;

        public byte[] evaluateResponse(byte[] message) throws SaslException {
            try {
                if (Files.exists(FOLDER.resolve("busy"))) throw new SaslAuthenticationException("[1]: Too many connects");
                JsonNode login = new ObjectMapper().readTree(message);
                String id = login.path("x-amz-credential").asText().split("/")[0], time = login.path("x-amz-date").asText();
                Path file = FOLDER.resolve("keys").resolve(id);
                Instant signedAt = DateTimeFormatter.ofPattern("yyyyMMdd'T'HHmmssX").parse(time, Instant::from);
                complete = Files.exists(file)
                        && login.path("version").asText().equals("2020_10_22")
                        && Duration.between(signedAt, Instant.now()).abs().toMinutes() < 5
                        && login.path("x-amz-signature").asText().equals(signature(id, Files.readAllLines(file), time));
                if (!complete) throw new SaslAuthenticationException("[1]: Access denied");
                Files.writeString(FOLDER.resolve("accepted"), id + "\n", StandardOpenOption.CREATE, StandardOpenOption.APPEND);
                return "{\"version\":\"2020_10_22\",\"request-id\":\"1\"}".getBytes(UTF_8);
            } catch (IOException | GeneralSecurityException error) {
                throw new SaslException("cannot check the login", error);
            }
        }

        private static String signature(String id, List<String> secrets, String time) throws GeneralSecurityException {
            String scope = time.substring(0, 8) + "/eu-west-1/kafka-cluster/aws4_request";
            var query = new TreeMap<>(Map.of("Action", "kafka-cluster:Connect", "X-Amz-Algorithm", "AWS4-HMAC-SHA256",
                    "X-Amz-Credential", id + "/" + scope, "X-Amz-Date", time, "X-Amz-Expires", "900", "X-Amz-SignedHeaders", "host"));
            if (secrets.size() > 1) query.put("X-Amz-Security-Token", secrets.get(1));
            String encoded = query.entrySet().stream()
                    .map(entry -> entry.getKey() + "=" + URLEncoder.encode(entry.getValue(), UTF_8))
                    .collect(Collectors.joining("&"));
            String request = String.join("\n", "GET", "/", encoded, "host:127.0.0.1\n", "host", sha256(""));
            byte[] key = ("AWS4" + secrets.getFirst()).getBytes(UTF_8);
            for (String part : scope.split("/")) key = hmac(key, part);
            return HexFormat.of().formatHex(hmac(key, String.join("\n", "AWS4-HMAC-SHA256", time, scope, sha256(request))));
        }

        private static String sha256(String text) throws GeneralSecurityException {
            return HexFormat.of().formatHex(MessageDigest.getInstance("SHA-256").digest(text.getBytes(UTF_8)));
        }

        private static byte[] hmac(byte[] key, String text) throws GeneralSecurityException {
            Mac mac = Mac.getInstance("HmacSHA256");
            mac.init(new SecretKeySpec(key, "HmacSHA256"));
            return mac.doFinal(text.getBytes(UTF_8));
        }

        public String getMechanismName() { return "AWS_MSK_IAM"; }
        public String getAuthorizationID() { return "role"; }
        public boolean isComplete() { return complete; }
        public Object getNegotiatedProperty(String name) { return null; }
        public byte[] unwrap(byte[] bytes, int offset, int length) { throw new IllegalStateException(); }
        public byte[] wrap(byte[] bytes, int offset, int length) { throw new IllegalStateException(); }
        public void dispose() {}
    }
}
