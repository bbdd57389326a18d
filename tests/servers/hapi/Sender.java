import ca.uhn.hl7v2.DefaultHapiContext;
import ca.uhn.hl7v2.llp.MinLLPReader;
import ca.uhn.hl7v2.llp.MinLLPWriter;
import ca.uhn.hl7v2.model.Message;
import ca.uhn.hl7v2.model.v25.message.ACK;
import ca.uhn.hl7v2.util.Terser;

/** Arguments: host, port and fields. Sends each line of its input, and prints the ACK's fields. */
void main(String[] arguments) throws Exception {
    var hapi = new DefaultHapiContext();
    var parser = hapi.getPipeParser();
    int port = Integer.parseInt(arguments[1]);
    var initiator = hapi.newClient(arguments[0], port, false).getInitiator();
    for (String line : new String(System.in.readAllBytes()).split("\n")) {
        Message answer;
        if (line.startsWith("MSH")) {
            answer = initiator.sendAndReceive(parser.parse(line));
        } else { // HAPI would refuse to parse it, but will frame it
            try (var socket = new Socket(arguments[0], port)) {
                new MinLLPWriter(socket.getOutputStream()).writeMessage(line);
                answer = parser.parse(new MinLLPReader(socket.getInputStream()).getMessage());
            }
        }
        var fields = new Terser((ACK) answer);
        for (int n = 2; n < arguments.length; n++) {
            IO.print(Objects.toString(fields.get(arguments[n]), "") + "\t");
        }
        IO.println();
    }
    System.exit(0);
}
