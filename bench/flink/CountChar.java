import org.apache.flink.table.functions.ScalarFunction;

/** The one function in the Nexmark queries that Flink lacks. */
public final class CountChar extends ScalarFunction {
    public long eval(String text, String sought) {
        long count = 0;
        if (text != null) {
            for (int at = text.indexOf(sought); at >= 0; at = text.indexOf(sought, at + 1)) {
                count++;
            }
        }
        return count;
    }
}
