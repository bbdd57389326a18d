import ca.uhn.hl7v2.AcknowledgmentCode;
import ca.uhn.hl7v2.DefaultHapiContext;
import ca.uhn.hl7v2.ErrorCode;
import ca.uhn.hl7v2.HL7Exception;
import ca.uhn.hl7v2.llp.ExtendedMinLLPReader;
import ca.uhn.hl7v2.llp.ExtendedMinLLPWriter;
import ca.uhn.hl7v2.model.v25.message.ORU_R01;
import ca.uhn.hl7v2.util.Terser;

/**
 * Arguments: port and fields. Validates each ORU^R01 and prints those fields. It refuses one that
 * has REFUSE in it, and gives no answer to one that has HANG, until a file named "go" exists.
 */
void main(String[] arguments) throws Exception {
    var parser = new DefaultHapiContext().getPipeParser();
    int port = Integer.parseInt(arguments[0]);
    var server = new ServerSocket(port, 1, InetAddress.getLoopbackAddress());
    while (true) {
        try (var socket = server.accept()) {
            var reader = new ExtendedMinLLPReader(socket.getInputStream());
            var writer = new ExtendedMinLLPWriter(socket.getOutputStream());
            for (String text; (text = reader.getMessage()) != null; ) {
                var result = (ORU_R01) parser.parse(text);
                var fields = new Terser(result);
                var line = new StringJoiner("\t", "RESULT\t", "");
                for (int n = 1; n < arguments.length; n++) {
                    line.add(Objects.toString(fields.get(arguments[n]), ""));
                }
                IO.println(line);
                boolean isMended = Files.exists(Path.of("go"));
                if (text.contains("HANG") && !isMended) {
                    continue;
                }
                var unknown = new HL7Exception("No such zebra", ErrorCode.UNKNOWN_KEY_IDENTIFIER);
                var answer = text.contains("REFUSE") && !isMended
                        ? result.generateACK(AcknowledgmentCode.AE, unknown)
                        : result.generateACK();
                writer.writeMessage(answer.encode());
            }
        } catch (IOException gone) {
            IO.println("The sender has left.");
        }
    }
}
