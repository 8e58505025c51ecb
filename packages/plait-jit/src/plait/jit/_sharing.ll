; How threads share a job, through a board of words that all of them see.
;
; A job is cut into pieces, and each member of the team is dealt a run of them, so that it tends to
; meet the data that it met in the last job. A member that has finished its own takes the others'.
; Nobody waits for a member that has taken nothing, so a sleeping or missing one cannot hang a job.
;
; The board has lines of 16 words, so that what different threads write is kept apart:
;   0       the address of `lead`; the size of the team; whether a job is posted; whether any
;           worker may be asleep
;   1       the job: its function, its words, its count of items and its count of pieces
;   2       the count of unfinished pieces
;   3 + m   the count of pieces left in the hand of member m
;
; _team.py defines @pause and @give_way, which depend on the target.

%Line = type [16 x i64]
%Job = type { ptr, ptr, i64, i64 }
%Request = type { ptr, ptr, ptr }

; Where share `index` starts, when `total` is cut into so many shares.
define internal i64 @start_of(i64 %index, i64 %shares, i64 %total) alwaysinline {
  %product = mul i64 %index, %total
  %start = udiv i64 %product, %shares
  ret i64 %start
}

define internal ptr @hand_of(ptr %board, i64 %member) alwaysinline {
  %line = add i64 %member, 3
  %hand = getelementptr %Line, ptr %board, i64 %line
  ret ptr %hand
}

; Do the piece that is `left` from the end of a member's run.
define internal void @do_piece(ptr %board, i64 %team, i64 %owner, i64 %left, ptr %scratch) alwaysinline {
  ; The job cannot end while this piece is unfinished, so only now is it safe to read.
  %posted = getelementptr %Line, ptr %board, i64 1
  %job = load %Job, ptr %posted
  %function = extractvalue %Job %job, 0
  %words = extractvalue %Job %job, 1
  %count = extractvalue %Job %job, 2
  %pieces = extractvalue %Job %job, 3

  %next_owner = add i64 %owner, 1
  %end_of_run = call i64 @start_of(i64 %next_owner, i64 %team, i64 %pieces)
  %piece = sub i64 %end_of_run, %left
  %next_piece = add i64 %piece, 1
  %start = call i64 @start_of(i64 %piece, i64 %pieces, i64 %count)
  %stop = call i64 @start_of(i64 %next_piece, i64 %pieces, i64 %count)
  call void %function(ptr %words, i64 %start, i64 %stop, ptr %scratch)

  %unfinished = getelementptr %Line, ptr %board, i64 2
  atomicrmw sub ptr %unfinished, i64 1 acq_rel
  ret void
}

; Do one piece, from this member's hand or else from the next that has any. Tell whether there was one.
define internal i1 @take_piece(ptr %board, i64 %team, i64 %member, ptr %scratch) alwaysinline {
entry:
  br label %look
look:
  %owner = phi i64 [ %member, %entry ], [ %next, %move_on ]
  %hand = call ptr @hand_of(ptr %board, i64 %owner)
  %left = load atomic i64, ptr %hand acquire, align 8
  %has_any = icmp sgt i64 %left, 0
  br i1 %has_any, label %claim, label %move_on
claim:
  %fewer = sub i64 %left, 1
  %outcome = cmpxchg ptr %hand, i64 %left, i64 %fewer acq_rel acquire
  %is_claimed = extractvalue { i64, i1 } %outcome, 1
  br i1 %is_claimed, label %work, label %move_on
work:
  call void @do_piece(ptr %board, i64 %team, i64 %owner, i64 %left, ptr %scratch)
  ret i1 true
move_on:
  %after = add i64 %owner, 1
  %wraps = icmp eq i64 %after, %team
  %next = select i1 %wraps, i64 0, i64 %after
  %has_seen_all = icmp eq i64 %next, %member
  br i1 %has_seen_all, label %none, label %look
none:
  ret i1 false
}

; Count a look that found nothing, and now and then let another thread have the core.
define internal i64 @idle(i64 %looks) alwaysinline {
  call void @pause()
  %more = add i64 %looks, 1
  %phase = and i64 %more, 127
  %is_due = icmp eq i64 %phase, 0
  br i1 %is_due, label %yield, label %done
yield:
  call void @give_way()
  br label %done
done:
  ret i64 %more
}

define internal void @deal(ptr %board, i64 %team, i64 %pieces) alwaysinline {
entry:
  br label %each
each:
  %member = phi i64 [ 0, %entry ], [ %next, %each ]
  %next = add i64 %member, 1
  %start = call i64 @start_of(i64 %member, i64 %team, i64 %pieces)
  %stop = call i64 @start_of(i64 %next, i64 %team, i64 %pieces)
  %dealt = sub i64 %stop, %start
  %hand = call ptr @hand_of(ptr %board, i64 %member)
  store atomic i64 %dealt, ptr %hand release, align 8
  %is_last = icmp eq i64 %next, %team
  br i1 %is_last, label %done, label %each
done:
  ret void
}

; Post a job of `count` items, and work on it until it is done.
define void @lead(ptr %request, i64 %pieces, i64 %count, ptr %scratch) {
entry:
  %asked = load %Request, ptr %request
  %board = extractvalue %Request %asked, 0
  %function = extractvalue %Request %asked, 1
  %words = extractvalue %Request %asked, 2
  %busy = getelementptr %Line, ptr %board, i64 0, i64 2
  %outcome = cmpxchg ptr %busy, i64 0, i64 1 acq_rel acquire
  %has_team = extractvalue { i64, i1 } %outcome, 1
  br i1 %has_team, label %post, label %alone
alone:  ; Another Python thread has the team.
  call void %function(ptr %words, i64 0, i64 %count, ptr %scratch)
  ret void
post:
  %job.0 = insertvalue %Job poison, ptr %function, 0
  %job.1 = insertvalue %Job %job.0, ptr %words, 1
  %job.2 = insertvalue %Job %job.1, i64 %count, 2
  %job = insertvalue %Job %job.2, i64 %pieces, 3
  %posted = getelementptr %Line, ptr %board, i64 1
  store %Job %job, ptr %posted
  %unfinished = getelementptr %Line, ptr %board, i64 2
  store atomic i64 %pieces, ptr %unfinished release, align 8
  %size = getelementptr %Line, ptr %board, i64 0, i64 1
  %team = load i64, ptr %size
  call void @deal(ptr %board, i64 %team, i64 %pieces)
  br label %check
check:
  %looks = phi i64 [ 0, %post ], [ %looks, %help ], [ %more, %wait ]
  %left = load atomic i64, ptr %unfinished acquire, align 8
  %is_done = icmp eq i64 %left, 0
  br i1 %is_done, label %done, label %help
help:
  %has_worked = call i1 @take_piece(ptr %board, i64 %team, i64 0, ptr %scratch)
  br i1 %has_worked, label %check, label %wait
wait:
  %more = call i64 @idle(i64 %looks)
  br label %check
done:
  store atomic i64 0, ptr %busy release, align 8
  ret void
}

; Work on whatever is posted, until so many looks in a row have found nothing.
define void @serve(ptr %board, i64 %team, i64 %member, ptr %scratch, i64 %patience) {
entry:
  br label %look
look:
  %looks = phi i64 [ 0, %entry ], [ 0, %look ], [ %more, %wait ]
  %has_worked = call i1 @take_piece(ptr %board, i64 %team, i64 %member, ptr %scratch)
  br i1 %has_worked, label %look, label %wait
wait:
  %more = call i64 @idle(i64 %looks)
  %is_patient = icmp slt i64 %more, %patience
  br i1 %is_patient, label %look, label %done
done:
  ret void
}
