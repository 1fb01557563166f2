fuzz_programs += {'libmemlane/reply_fuzz': client_internals}
