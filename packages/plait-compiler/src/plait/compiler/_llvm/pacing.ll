; The rare moments at which a run takes the interpreter's lock: to let Python handle signals, and to
; get what it needs for a large map. Each function returns -1 if Python has raised an error.
;
; pacing.py defines @plait_table, of which _runtime/jobs.py fills all but the second word:
;   0       the Python function that prepares a job, given the address of the run's state
;   1       whether the program has given BLAS work for its own threads
;   2 + n   the function of job n, once it has been compiled
;
; It also fills in the calling convention that spares the caller's registers.

; The run's state: its thread, the team's board, scratch memory, the job that it asks for, and the
; cost of the jobs since it last looked for signals. pacing.py fills in the budget for that.
%State = type { ptr, ptr, ptr, i64, i64 }

define internal SPARING i64 @plait.notice_signals(ptr %thread) cold noinline nounwind willreturn memory(inaccessiblemem: readwrite) {
  call void @PyEval_RestoreThread(ptr %thread)
  %status = call i32 @PyErr_CheckSignals()
  call ptr @PyEval_SaveThread()
  %outcome = sext i32 %status to i64
  ret i64 %outcome
}

define internal i1 @plait.prepare(ptr %state, i64 %number) alwaysinline {
entry:
  %wanted = getelementptr %State, ptr %state, i64 0, i32 3
  store i64 %number, ptr %wanted
  %thread = load ptr, ptr %state
  call void @PyEval_RestoreThread(ptr %thread)
  %function = load ptr, ptr @plait_table
  %result = call ptr (ptr, ptr, ...) @PyObject_CallFunction(ptr %function, ptr @plait.one_size, ptr %state)
  call void @Py_DecRef(ptr %result)
  call ptr @PyEval_SaveThread()
  %is_prepared = icmp ne ptr %result, null
  ret i1 %is_prepared
}

@plait.one_size = private constant [2 x i8] c"n\00"

; Run a job. Return 1 if it is done, and 0 if the caller must run its maps itself.
define internal SPARING i64 @plait.share(ptr %state, i64 %number, ptr %words, i64 %cost) cold noinline nounwind {
entry:
  %thread = load ptr, ptr %state
  %spent.at = getelementptr %State, ptr %state, i64 0, i32 4
  %earlier = load i64, ptr %spent.at
  %spent = add i64 %earlier, %cost
  %has_budget = icmp slt i64 %spent, BUDGET
  %carried = select i1 %has_budget, i64 %spent, i64 0
  store i64 %carried, ptr %spent.at
  %board.at = getelementptr %State, ptr %state, i64 0, i32 1
  %scratch.at = getelementptr %State, ptr %state, i64 0, i32 2
  %place = add i64 %number, 2
  %job.at = getelementptr ptr, ptr @plait_table, i64 %place
  %known = load atomic ptr, ptr %job.at acquire, align 8
  %old_scratch = load ptr, ptr %scratch.at
  %is_compiled = icmp ne ptr %known, null
  %has_asked = icmp ne ptr %old_scratch, null
  %is_ready = and i1 %is_compiled, %has_asked
  %has_all = and i1 %is_ready, %has_budget
  br i1 %has_all, label %find_team, label %ask
find_team:
  %old_board = load ptr, ptr %board.at
  %is_alone = icmp eq ptr %old_board, null
  br i1 %is_alone, label %start, label %look_at_team
look_at_team:
  %sleepers.at = getelementptr i64, ptr %old_board, i64 3
  %sleepers = load atomic i64, ptr %sleepers.at monotonic, align 8
  %is_awake = icmp eq i64 %sleepers, 0
  br i1 %is_awake, label %start, label %ask
ask:  ; Python also handles signals whenever it runs a function.
  %is_prepared = call i1 @plait.prepare(ptr %state, i64 %number)
  br i1 %is_prepared, label %start, label %raised
start:
  %job = load ptr, ptr %job.at
  %board = load ptr, ptr %board.at
  %scratch = load ptr, ptr %scratch.at
  br label %each
each:
  %round = phi i64 [ 0, %start ], [ %next, %pause ]
  %left = call i64 %job(ptr %words, ptr %board, ptr %scratch, i64 %round)
  %has_more = icmp sgt i64 %left, 0
  br i1 %has_more, label %pause, label %done
pause:
  %next = add i64 %round, 1
  %status = call SPARING i64 @plait.notice_signals(ptr %thread)
  %goes_on = icmp eq i64 %status, 0
  br i1 %goes_on, label %each, label %raised
done:
  %outcome = add i64 %left, 1
  ret i64 %outcome
raised:
  ret i64 -1
}

declare i32 @PyErr_CheckSignals()
declare ptr @PyObject_CallFunction(ptr, ptr, ...)
