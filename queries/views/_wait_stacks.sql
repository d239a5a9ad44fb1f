-- The frames that name each stack as a wait: the program's or, in a thread of the kernel, the kernel's.
CREATE VIEW _wait_stacks AS
SELECT profile, stack_id, syscall, kernel_stack,
       CASE WHEN cardinality(program_stack) > 0 THEN program_stack ELSE kernel_stack END AS frames
FROM _stacks_of_waits;
