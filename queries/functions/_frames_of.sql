-- A profile's distinct frames. Without inlined, no debug information is read for those.
CREATE FUNCTION _frames_of(profile TEXT, inlined BOOLEAN DEFAULT true) RETURNS TABLE AS
SELECT * FROM locations WHERE profile = $profile AND ($inlined OR NOT inlined);
