import java.util.HashMap;
import java.util.Map;
import java.util.stream.IntStream;

/** Counts and sorts words, and then computes for PLANTED_MS milliseconds. */
public class Words {
    static long count(int round) {
        Map<String, Integer> counts = new HashMap<>();
        IntStream.range(0, 10000).forEach(number -> counts.merge("w" + (round + number) * 7919 % 5003, 1, Integer::sum));
        return counts.keySet().stream().sorted().findFirst().orElseThrow().length();
    }

    static long planted(long sum, long end) {
        while (System.nanoTime() < end) {
            for (int number = 0; number < 100000; number++) sum = sum * sum + number;
        }
        return sum;
    }

    public static void main(String[] arguments) {
        long sum = 0;
        for (int round = 0; round < 500; round++) sum += count(round);
        System.out.println(planted(sum, System.nanoTime() + 1000000 * Long.parseLong(System.getenv("PLANTED_MS"))));
    }
}
