import java.util.Map;
import org.apache.kafka.common.errors.PolicyViolationException;
import org.apache.kafka.server.policy.CreateTopicPolicy;

/** Caps messages at 8 MiB. Topics whose names begin with "strict" may not set their segments either. */
public class ManagedPolicy implements CreateTopicPolicy {
    public void validate(RequestMetadata request) {
        Map<String, String> settings = request.configs();
        if (Long.parseLong(settings.getOrDefault("max.message.bytes", "0")) > 8 << 20) {
            throw new PolicyViolationException("max.message.bytes is above 8 MiB");
        }
        if (request.topic().startsWith("strict") && settings.containsKey("segment.ms")) {
            throw new PolicyViolationException("segment.ms cannot be set");
        }
    }

    public void configure(Map<String, ?> settings) {}

    public void close() {}
}
