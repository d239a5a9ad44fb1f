import java.nio.file.Path;
import java.util.Random;
import jdk.jfr.Event;
import jdk.jfr.Name;
import jdk.jfr.Recording;

/** Has the JDK record a million stacks under the name of its samples. Its sampler would take a quarter of an hour. */
public class Samples {
    @Name("jdk.ExecutionSample")
    static class Sample extends Event {}

    static void walk(int path, int depth) {
        if (depth == 0) new Sample().commit();
        else if (path % 2 == 0) left(path / 2, depth - 1);
        else right(path / 2, depth - 1);
    }

    static void left(int path, int depth) { walk(path, depth); }

    static void right(int path, int depth) { walk(path, depth); }

    public static void main(String[] arguments) throws Exception {
        try (Recording recording = new Recording()) {
            recording.enable(Sample.class);
            recording.start();
            Random random = new Random(1);
            for (int left = Integer.parseInt(arguments[1]); left > 0; left--) walk(random.nextInt(), 12);
            recording.dump(Path.of(arguments[0]));
        }
    }
}
